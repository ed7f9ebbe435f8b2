package kernel

import "slices"

// addIntegers starts with a table that is centred on the first value, and hashes once one lies outside it.
// A table of 8 entries that has had 100 and then 98 is:
//
//	value   96 97 98 99 100 101 102 103
//	entry    0  0  2  0   1   0   0   0
func addIntegers[K uint32 | uint64](d *Dictionary, numbers []int32, values []K) {
	if len(d.table) == 0 && len(numbers) > 0 {
		words := slotsFor[K](d.expected) * Size[slot[K]]() / 8
		d.table, d.near, d.base = Reserve(d.Memory, d.table, words)[:words], true, uint64(values[0])-uint64(words)
		clear(d.table)
	}
	done := 0
	for d.near && done < len(numbers) {
		end := min(done+probeBatch, len(numbers))
		done += addNear(d, numbers[done:end], values[done:end])
		if done < end {
			startHashing[K](d)
		}
	}
	addHashed(d, numbers[done:], values[done:])
}

// addNear returns how many of the values it has numbered, before one that lies outside the table.
func addNear[K uint32 | uint64](d *Dictionary, numbers []int32, values []K) (done int) {
	table, base := View[int32](d.table), K(d.base)
	entries := Reserve(d.Memory, View[K](d.Data), len(values))
	for ; done < len(values); done++ {
		place := uint64(values[done] - base)
		if place >= uint64(len(table)) {
			break
		}
		if table[place] == 0 {
			entries = append(entries, values[done])
			table[place] = int32(len(entries))
		}
		numbers[done] = table[place] - 1
	}
	d.Data, d.Len = View[byte](entries), len(entries)
	return done
}

// startHashing adds the entries again, which leaves each in its place.
func startHashing[K uint32 | uint64](d *Dictionary) {
	entries := View[K](d.Data)
	d.Data, d.Len, d.table, d.near = d.Data[:0], 0, d.table[:0], false
	var numbers [probeBatch]int32
	for batch := range slices.Chunk(entries, probeBatch) {
		addHashed(d, numbers[:len(batch)], batch)
	}
}

func addHashed[K uint32 | uint64](d *Dictionary, numbers []int32, values []K) {
	var p probe
	for i := 0; i < len(numbers); i += probeBatch {
		end := min(i+probeBatch, len(numbers))
		batch := values[i:end]
		fresh := number(d, &p, numbers[i:end], batch, nil)
		entries := Reserve(d.Memory, View[K](d.Data), len(fresh))
		for _, j := range fresh {
			entries = append(entries, batch[j])
		}
		d.Data = View[byte](entries)
	}
}

package layout

import (
	"math"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/wire"
)

// stringLayout is bytes with a length of variable size in front, alike in both formats.
type stringLayout struct {
	noPrefix
	checkText, views bool
	column.Builder

	lastCount, lastSize int // of the previous block, to guess the size of the next
	// The first checked of the values gathered, with checkedSize bytes, are known to be UTF-8.
	checked, checkedSize int
	notText              bool
}

func (b builder) strings() *stringLayout {
	return &stringLayout{checkText: b.CheckText, views: b.Views}
}

// stringBatch strings are copied and then validated, while they are in the cache.
const stringBatch = 2048

func (l *stringLayout) Read(r *Reader, n int) (*column.Column, error) {
	if _, err := r.Expect(n, 1); err != nil {
		return nil, err
	}
	if l.views && r.InMemory() != nil {
		if c := l.readViews(r, n); c != nil {
			return c, nil
		}
	}
	offsets := column.Make[int32](r.Arena, n+1)
	offsets[0] = 0
	data := r.Arena.Bytes(l.guess(n))[:0]
	isText := l.checkText
	for done := 0; done < n; {
		batch := offsets[done : min(done+stringBatch, n)+1]
		count, read := kernel.SplitStrings(data[len(data):cap(data)], batch, r.Window(), r.Limits.StringSize)
		r.Skip(read)
		start := len(data)
		data = data[:start+int(batch[count]-batch[0])]
		if count == 0 {
			var err error
			data, count, err = l.readStuck(r, data, done, n)
			if err != nil {
				return nil, err
			}
			batch[count] = int32(len(data))
		}
		isText = isText && kernel.IsText(data[start:], batch[:count+1])
		done += count
		if count == 0 && len(r.Window()) == 0 {
			if err := r.More(); err != nil {
				return nil, err
			}
		}
	}
	l.lastCount, l.lastSize = n, len(data)
	c := r.Arena.NewBytes(data, offsets)
	c.IsText = isText
	return c, nil
}

func (l *stringLayout) guess(n int) int {
	if l.lastCount == 0 {
		return min(16*n, 16<<10)
	}
	return int(min(float64(n)/float64(l.lastCount), 2)*float64(l.lastSize)*1.06) + 2*kernel.Slack
}

// readStuck reads the string at which the kernel stopped for want of input or room.
func (l *stringLayout) readStuck(r *Reader, data []byte, done, n int) ([]byte, int, error) {
	if len(r.Window()) == 0 {
		return data, 0, nil
	}
	size, err := r.Count("StringSize", r.Limits.StringSize)
	if err == nil {
		_, err = r.Expect(size, 1)
	}
	if err != nil {
		return nil, 0, err
	}
	used := len(data) + size
	if used > cap(data) {
		data = append(r.Arena.Bytes(nextRoom(data, size, done, n))[:0], data...)
	}
	if size < 4<<10 && len(r.Window()) < size {
		if err := r.More(); err != nil {
			return nil, 0, err
		}
	}
	return data[:used], 1, r.ReadFull(data[len(data):used])
}

// nextRoom returns the capacity for data, which has done of n strings and no room for another of the given size.
// It aims at what all n will need, but at most 16 times what has arrived. The steps are counted back from the aim,
// such as 2 MB and then 24 MB, so that little memory is outgrown.
func nextRoom(data []byte, size, done, n int) int {
	const step = 16
	used, least := len(data)+size, 1.25*float64(cap(data))
	trusted := min(float64(step*len(data)+size+64<<10), math.MaxInt/2)
	room := float64(used) / float64(done+1) * float64(n) * 1.06
	for room > trusted {
		room /= step * 0.75 // which leaves the next step some play
	}
	return max(used, int(min(max(room, least), trusted)))
}

// readViews returns nil, having read nothing, if there is a fault for Read to find.
func (l *stringLayout) readViews(r *Reader, n int) *column.Column {
	views := column.Make[kernel.Bytes16](r.Arena, n)
	src := r.Window()[:min(len(r.Window()), math.MaxInt32)]
	read, ok := kernel.ViewStrings(views, src, r.Limits.StringSize, l.checkText)
	if !ok {
		return nil
	}
	r.Skip(read)
	return &column.Column{
		Shape: column.Views, Len: n, Width: 16, Data: kernel.View[byte](views), IsText: l.checkText,
		Children: []*column.Column{column.NewFixed(src[:read], 1)},
	}
}

func (l *stringLayout) Write(w *Writer, c *column.Column) {
	for done := 0; done < c.Len; {
		size := int(c.Offsets[c.Len]-c.Offsets[done]) + c.Len - done + 2*kernel.Slack
		count, written := kernel.JoinStrings(w.Room(size), c.Data, c.Offsets[done:])
		w.Advance(written)
		done += count
		if count == 0 {
			w.Uvarint(len(c.Value(done)))
			w.Bytes(c.Value(done))
			done++
		}
	}
}

func (l *stringLayout) Scan(s *Scanner, p, n int) int {
	for range n {
		var value []byte
		value, p = s.text(p)
		if p < 0 {
			return -1
		}
		l.Add(s.Arena, value)
	}
	return p
}

// check validates the values gathered since the last call, up to the first that fails.
func (l *stringLayout) check() {
	if !l.checkText || l.notText || len(l.Offsets.Items) == 0 {
		return
	}
	rest := l.Data.Items[l.checkedSize:]
	if len(rest) <= math.MaxInt32 && kernel.IsText(rest, l.Offsets.Items[l.checked:]) {
		l.checked, l.checkedSize = len(l.Offsets.Items)-1, len(l.Data.Items)
	} else {
		l.notText = true
	}
}

func (l *stringLayout) Flush(a *column.Arena) *column.Column {
	l.check()
	c := l.Builder.Flush(a)
	c.IsText = l.checkText && !l.notText
	l.checked, l.checkedSize, l.notText = 0, 0, false
	return c
}

func (l *stringLayout) pad(s *Scanner) { l.Add(s.Arena, nil) }

func (l *stringLayout) Append(_ *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for i := lo; i < hi; i++ {
		dst = wire.AppendString(dst, c.Value(i))
	}
	return dst
}

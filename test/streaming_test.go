//go:build integration

package test

import "testing"

// The chunks here change their encoding on the way, start with pages of NULLs, or repeat from afar.
func TestReadersGetChunksThatChange(t *testing.T) {
	t.Parallel()
	source := dump(t, `WITH cityHash64(number) AS h, if(number < 40000, h % 9, h) AS changing
		SELECT toString(changing) AS s, changing AS n, toFloat64(changing) AS f, toIPv4(toUInt32(changing)) AS ip,
			if(number < 150000, NULL, hex(h)) AS late, CAST(NULL, 'Nullable(Int32)') AS never,
			toInt256(h % 5000) * 100000000000000000 * 1000000 AS wide, repeat(hex(SHA256(toString(h % 1500))), 2) || toString(h % 99991) AS far
		FROM numbers(200000)`, "max_block_size=20000")
	requireReadersAgree(t, readingJob(t, "changing", source, nil))
}

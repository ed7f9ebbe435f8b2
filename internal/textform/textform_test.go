package textform

import (
	"encoding/binary"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

func TestIPv4TextIsNetips(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 50000 {
		address := r.Uint32() & r.Uint32()
		text := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, address))).String()
		require.Equal(t, text, string(appendIPv4(nil, address)))

		typed, at := []byte(text), r.IntN(len(text))
		switch r.IntN(4) {
		case 0:
			typed[at] = "0129./:\x00\xb0 "[r.IntN(10)]
		case 1:
			typed = append(typed[:at], text[r.IntN(len(text)):]...)
		}
		want, err := netip.ParseAddr(string(typed))
		got, ok := readIPv4(typed)
		require.Equal(t, err == nil && want.Is4() && len(typed) > 7, ok, "%q", typed)
		if ok {
			require.Equal(t, want.AsSlice(), binary.BigEndian.AppendUint32(nil, got))
		}
	}
}

func TestDecimalTextIsBigInts(t *testing.T) {
	r, n := rand.New(rand.NewPCG(5, 5)), number.Integer(32, true)
	for range 5000 {
		want := big.NewInt(1)
		for range r.IntN(5) {
			want.Mul(want, big.NewInt(r.Int64()>>r.IntN(60)*int64(1-2*r.IntN(2))))
		}
		scale, got := r.IntN(30), make([]byte, 32)
		text := new(big.Rat).SetFrac(want, number.Pow10(scale)).FloatString(scale)
		require.NoError(t, parseDecimal(n, scale, false)(got, []byte(text)))
		require.Zero(t, want.Cmp(number.Big(got, true)))
	}
}

// BenchmarkParseIPv4 is what earns readIPv4 its place.
func BenchmarkParseIPv4(b *testing.B) {
	r := rand.New(rand.NewPCG(6, 6))
	texts := make([][]byte, 1<<16)
	for i := range texts {
		texts[i] = appendIPv4(nil, r.Uint32())
	}
	for name, parse := range map[string]Parser{"ours": parseIP, "netip": parseAnyIP} {
		b.Run(name, func(b *testing.B) {
			dst := make([]byte, 4)
			for i := 0; b.Loop(); i++ {
				if parse(dst, texts[i%len(texts)]) != nil {
					b.Fatal("an address was refused")
				}
			}
		})
	}
}

func reprint(t *testing.T, rules Rules, typeName, text string) (string, error) {
	t.Helper()
	parsed, err := typemap.Parse(typeName)
	require.NoError(t, err)
	format, parse, err := rules.Of(parsed)
	require.NoError(t, err)
	value := make([]byte, parsed.Width())
	if err := parse.Explained(parsed, value, []byte(text)); err != nil {
		return "", err
	}
	return string(format(nil, value)), nil
}

func TestSpellingsWithOneReading(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2024-03-05 00:00:00.000": {
			"20240305", "2024/03/05", "2024.3.5", "2024_03_05", " 2024-03-05\n", "5 Mar 2024", "05-MAR-2024",
			"March 5, 2024", "Tuesday, 5 March 2024", "2024-03-05 12:00 AM", "2024-03-04T15:00:00Z", "1709564400",
		},
		"2024-03-05 21:30:00.000": {
			"202403052130", "20240305213000", "20240305T2130", "20240305T123000Z", "2024-03-05 9:30 pm",
			"2024-03-05t21:30", "2024-03-05 12:30:00 UTC", "2024-03-05 13:30:00 +0100", "2024-03-05 13:30 GMT+01",
			"Tue, 05 Mar 2024 12:30:00 GMT", "Mar 5, 2024, 9:30PM",
		},
		"2024-03-05 21:00:00.000": {"2024-03-05T21", "2024-03-05 9pm"},
		"2024-03-05 00:00:00.250": {"2024-03-05 00:00:00,25", "1709564400.25"},
		"2024-03-13 00:00:00.000": {"13/03/2024", "03/13/2024", "13.3.2024"},
		"2024-03-03 00:00:00.000": {"03/03/2024"},
	} {
		for _, text := range spellings {
			got, err := reprint(t, Rules{Zone: "Asia/Tokyo"}, "DateTime64(3)", text)
			require.NoError(t, err)
			assert.Equal(t, want, got, text)
		}
	}
}

func TestSpellingsWithNoneOrTwo(t *testing.T) {
	for message, spellings := range map[string][]string{
		"two readings": {"05/03/2024", "5.3.2024 12:00", "2024030512"},
		"is not a valid": {
			"", "2024", "2024-03", "240305", "05/03/24", "20240230", "13/13/2024", "5 Marx 2024", "2024-03-05 24:00",
			"2024-03-05 13:00 pm", "2024-03-05 12:00 EST", "2024-03-05-05:00", "2024-03-051", "1700000000123",
			"1700000000.x", "5000000000",
		},
		"skipped by the clocks": {"2024-03-31 02:30"},
	} {
		for _, text := range spellings {
			_, err := reprint(t, Rules{}, "DateTime('Europe/Berlin')", text)
			assert.ErrorContains(t, err, message, text)
		}
	}
}

func TestRound(t *testing.T) {
	for _, c := range [][3]string{
		{"Decimal(5, 2)", "0.125", "0.13"}, {"Decimal(5, 2)", "-0.125", "-0.13"}, {"Decimal(5, 2)", "0.1249", "0.12"},
		{"Decimal(5, 2)", "999.994", "999.99"}, {"Decimal(5, 2)", "5e-3", "0.01"}, {"Decimal(5, 2)", "9e-4", "0"},
		{"UInt8", "254.5", "255"}, {"UInt8", "-0.4", "0"}, {"BFloat16", "1.005", "1.0078125"},
		{"DateTime64(1)", "1969-12-31 23:59:59.99", "1969-12-31 23:59:59.9"}, {"Time", "-00:00:01.9", "-00:00:01"},
		{"Date32", "1969-12-31 23:00:00", "1969-12-31"},
	} {
		_, err := reprint(t, Rules{}, c[0], c[1])
		require.ErrorIs(t, err, typemap.Hint{Option: "WithRound"}, c)
		got, err := reprint(t, Rules{Round: true}, c[0], c[1])
		require.NoError(t, err)
		assert.Equal(t, c[2], got, c)
	}
	_, err := reprint(t, Rules{Round: true}, "Decimal(5, 2)", "999.995")
	assert.ErrorContains(t, err, "does not fit")
}

func TestEveryLocalTimeReadsBackWithOffsets(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/Havana", "Australia/Lord_Howe"} {
		format, parse, err := Rules{Zone: zone, Offsets: true}.Of(&typemap.Type{Kind: typemap.DateTime})
		require.NoError(t, err)
		withOffset, got := 0, make([]byte, 4)
		for seconds := uint32(1704067200); seconds < 1735689600; seconds += 1800 { // 2024
			want := binary.LittleEndian.AppendUint32(nil, seconds)
			text := format(nil, want)
			require.NoError(t, parse(got, text))
			require.Equal(t, want, got, "%s in %s", text, zone)
			if len(text) > len(time.DateTime) {
				withOffset++
			}
		}
		assert.Contains(t, []int{1, 2}, withOffset, "only the half hours that came twice")
	}
}

// The instants are ClickHouse's, from toDateTime(toDate(...), zone).
func TestStartOfDay(t *testing.T) {
	start := func(name, date string) (int64, bool) {
		zone, err := LoadZone(name)
		require.NoError(t, err)
		day, err := time.Parse(time.DateOnly, date)
		require.NoError(t, err)
		return StartOfDay(day.Unix()/number.SecondsPerDay, zone)
	}
	seconds, ok := start("America/Sao_Paulo", "2018-11-04") // no midnight
	assert.Equal(t, []any{int64(1541300400), true}, []any{seconds, ok})
	seconds, ok = start("America/Havana", "2024-11-03") // two
	assert.Equal(t, []any{int64(1730606400), true}, []any{seconds, ok})
	_, ok = start("Pacific/Apia", "2011-12-30")
	assert.False(t, ok)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"Tue, 5 Mar 2024 9:30 pm", "20240305T1200Z", "-1.5e3", "1700000000.", "::1.2.3.4"} {
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, round bool) {
		for _, name := range []string{"DateTime('Asia/Tokyo')", "Date", "Time64(3)", "Decimal(9, 2)", "IPv4", "UUID"} {
			if printed, err := reprint(t, Rules{Round: round}, name, text); err == nil {
				again, err := reprint(t, Rules{}, name, printed)
				require.NoError(t, err)
				require.Equal(t, printed, again)
			}
		}
	})
}

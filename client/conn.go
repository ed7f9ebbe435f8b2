package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
)

// conn is one TCP connection.
type conn struct {
	net.Conn
	*endpoint
	raw, framed *wire.Input
	packets     *proto.Reader // on raw
	revision    int
	zone        string
	idleSince   time.Time

	// The query that is running.
	config   *stream.Config
	src      *stream.Source // on raw or framed, as the next block is
	progress Progress
	report   func(Progress)
	ended    bool // the server is ready for another

	cancelled atomic.Bool
}

// Read gives nothing once the query is cancelled, as cancel takes some of the bytes.
func (c *conn) Read(dst []byte) (int, error) {
	n, err := c.Conn.Read(dst)
	if c.cancelled.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

// cancelTime bounds the wait for the server to stop a query.
const cancelTime = 2 * time.Second

// cancel stops a query and closes the connection. It reads to the end first,
// or the server would get a reset and not the request. It may run beside a Read.
func (c *conn) cancel() {
	c.cancelled.Store(true)
	_ = c.SetDeadline(time.Now().Add(cancelTime))
	_, _ = c.Write([]byte{byte(proto.ClientCodeCancel)})
	_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() // both TCP and TLS have it
	_, _ = io.Copy(io.Discard, c.Conn)
	_ = c.Close()
}

// byteReader gives ch-go's buffered reader one byte at a time, so that it never reads into a block.
type byteReader struct{ in *wire.Input }

func (r byteReader) Read(dst []byte) (int, error) {
	b, err := r.in.Byte()
	if err != nil {
		return 0, err
	}
	dst[0] = b
	return 1, nil
}

func newConn(socket net.Conn, e *endpoint) *conn {
	c := &conn{Conn: socket, endpoint: e}
	c.raw = wire.NewInput(c)
	c.packets = proto.NewReader(byteReader{c.raw})
	if c.framed = c.raw; *e.compress {
		c.framed = wire.NewInput(wire.NewFrameReader(c.raw, wire.DefaultLimits.FrameSize))
	}
	return c
}

func (c *conn) within(ctx context.Context, limit time.Duration, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	err := exchange()
	if !stop() {
		return errors.New("no answer in " + limit.String())
	}
	return err
}

// exchange sends a packet, and reads the code of the answer.
func (c *conn) exchange(packet []byte, want proto.ServerCode) error {
	if _, err := c.Write(packet); err != nil {
		return err
	}
	switch code, err := c.raw.Byte(); {
	case err != nil:
		return err
	case proto.ServerCode(code) == proto.ServerCodeException:
		return c.readException()
	case proto.ServerCode(code) != want:
		return fmt.Errorf("unexpected packet %d", code)
	}
	return nil
}

func (c *conn) ping() error {
	return c.exchange([]byte{byte(proto.ClientCodePing)}, proto.ServerCodePong)
}

func (c *conn) hello() error {
	var b proto.Buffer
	proto.ClientHello{Name: clientName, Major: 1, ProtocolVersion: revision, Database: c.database, User: c.user, Password: c.password}.Encode(&b)
	if err := c.exchange(b.Buf, proto.ServerCodeHello); err != nil {
		return err
	}
	var hello proto.ServerHello
	if err := hello.DecodeAware(c.packets, revision); err != nil {
		return err
	}
	c.revision, c.zone = min(hello.Revision, revision), hello.Timezone
	if !proto.FeatureParameters.In(c.revision) {
		return fmt.Errorf("its protocol revision %d is older than that of ClickHouse 22.9", c.revision)
	}
	_, err := c.Write([]byte{0}) // no quota key
	return err
}

func (c *conn) sendQuery(r *request, config *stream.Config) error {
	c.config, c.src, c.progress, c.report, c.ended = config, config.NewRawSource(c.raw), Progress{}, r.progress, false
	q := proto.Query{ID: r.id, Body: r.sql, Info: proto.ClientInfo{
		ProtocolVersion: c.revision, Major: 1, ClientName: clientName, Interface: proto.InterfaceTCP, Query: proto.ClientQueryInitial, InitialAddress: "0.0.0.0:0",
	}}
	if *c.compress {
		q.Compression = proto.CompressionEnabled
	}
	for name, value := range r.settings {
		q.Settings = append(q.Settings, proto.Setting{Key: name, Value: value, Important: true})
	}
	for name, value := range r.parameters {
		q.Parameters = append(q.Parameters, proto.Parameter{Key: name, Value: sqltext.String(value)})
	}
	var b proto.Buffer
	q.EncodeAware(&b, c.revision)
	_, err := c.Write(c.endOfData(b.Buf)) // no external tables
	return err
}

// endOfData appends a block without columns.
func (c *conn) endOfData(dst []byte) []byte {
	const block = stream.PlainBlockInfo + "\x00\x00"
	if dst = append(dst, dataPacket...); !*c.compress {
		return append(dst, block...)
	}
	out := bytes.NewBuffer(dst)
	frames, _ := wire.NewFrameWriter(out, wire.None) // neither the method nor a write to memory can fail
	_, _ = io.WriteString(frames, block)
	_ = frames.Flush()
	return out.Bytes()
}

// serverCodeProfileEvents has no constant in ch-go.
const serverCodeProfileEvents proto.ServerCode = 14

// seekData passes packets up to the next block of rows. Only the server's own packet ends them.
func (c *conn) seekData() (bool, error) {
	for {
		code, err := c.raw.Byte()
		if err != nil {
			return false, fmt.Errorf("the connection to %s was lost: %w", c.address(), err)
		}
		switch code := proto.ServerCode(code); code {
		case proto.ServerCodeData:
			return true, c.startBlock(c.framed)
		case proto.ServerCodeTotals, proto.ServerCodeExtremes:
			if err = c.startBlock(c.framed); err == nil {
				err = c.skipBlock()
			}
		case proto.ServerCodeLog, serverCodeProfileEvents:
			if err = c.startBlock(c.raw); err == nil {
				err = c.skipBlock()
			}
		case proto.ServerCodeProgress:
			err = c.readProgress()
		case proto.ServerCodeProfile:
			err = new(proto.Profile).DecodeAware(c.packets, c.revision)
		case proto.ServerCodeTableColumns:
			err = new(proto.TableColumns).DecodeAware(c.packets, c.revision)
		case proto.ServerCodeException:
			return false, c.readException()
		case proto.ServerCodeEndOfStream:
			c.ended = true
			return false, nil
		default:
			err = fmt.Errorf("unexpected packet %d", code)
		}
		if err != nil {
			return false, err
		}
	}
}

func (c *conn) startBlock(in *wire.Input) error {
	c.src.Input = in
	_, err := c.raw.Name(&wire.DefaultLimits) // of a temporary table
	return err
}

func (c *conn) skipBlock() error {
	skipping := stream.Config{Revision: c.revision, Layout: c.config.Layout, Reuse: true}
	blocks := skipping.NewBlocks(skipping.NewRawSource(c.src.Input))
	blocks.Seek = func() (bool, error) { return true, nil }
	_, err := blocks.Skip()
	return err
}

func (c *conn) readProgress() error {
	var step proto.Progress
	if err := step.DecodeAware(c.packets, c.revision); err != nil {
		return err
	}
	c.progress = Progress{c.progress.Rows + step.Rows, c.progress.Bytes + step.Bytes, c.progress.TotalRows + step.TotalRows}
	c.report(c.progress)
	return nil
}

func (c *conn) readException() error {
	var e proto.Exception
	if err := e.DecodeAware(c.packets, c.revision); err != nil {
		return err
	}
	return c.newException(int(e.Code), strings.TrimPrefix(e.Message, "DB::Exception: "))
}

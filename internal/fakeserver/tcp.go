package fakeserver

import (
	"bytes"
	"errors"
	"net"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

type tcpConn struct {
	*Server
	conn    net.Conn
	raw     *wire.Input
	packets *proto.Reader // on raw
	hello   proto.ClientHello
	frames  wire.Method
	out     proto.Buffer
}

// Read gives ch-go's buffered reader one byte at a time, so that it never reads into a block.
func (c *tcpConn) Read(dst []byte) (int, error) { return 1, c.raw.ReadFull(dst[:1]) }

func (c *tcpConn) flush() error {
	_, err := c.conn.Write(c.out.Buf)
	c.out.Reset()
	return err
}

func (s *Server) serveTCP(conn net.Conn) error {
	c := &tcpConn{Server: s, conn: conn, raw: wire.NewInput(conn)}
	c.packets = proto.NewReader(c)
	for {
		code, err := c.raw.Byte()
		if err != nil {
			return err
		}
		switch proto.ClientCode(code) {
		case proto.ClientCodeHello:
			err = c.greet()
		case proto.ClientCodePing:
			proto.ServerCodePong.Encode(&c.out)
		case proto.ClientCodeQuery:
			err = c.serveQuery()
		default:
			err = ErrHangUp
		}
		if err := errors.Join(err, c.flush()); err != nil {
			return err
		}
	}
}

func (c *tcpConn) greet() error {
	if err := c.hello.Decode(c.packets); err != nil {
		return err
	}
	hello := proto.ServerHello{Name: "fake", Major: 26, Minor: 7, Revision: revision, Timezone: "UTC"}
	hello.EncodeAware(&c.out, revision)
	if err := c.flush(); err != nil {
		return err
	}
	_, err := c.packets.Str() // the quota key
	return err
}

func (c *tcpConn) readQuery() (*Query, error) {
	var packet proto.Query
	if err := packet.DecodeAware(c.packets, revision); err != nil {
		return nil, err
	}
	c.frames = 0
	if packet.Compression == proto.CompressionEnabled {
		c.frames = wire.LZ4
	}
	q := &Query{
		SQL: strings.TrimSuffix(packet.Body, " FORMAT Native"), ID: packet.ID, Context: c.t.Context(),
		User: c.hello.User, Password: c.hello.Password, Database: c.hello.Database,
		Settings: map[string]string{}, Parameters: map[string]string{},
	}
	if packet.Info.Span.IsValid() {
		q.TraceID = packet.Info.Span.TraceID().String()
	}
	for _, setting := range packet.Settings {
		q.Settings[setting.Key] = setting.Value
	}
	for _, parameter := range packet.Parameters {
		for quoted := range typemap.Tokens(parameter.Value) {
			q.Parameters[parameter.Key] = quoted.Text
		}
	}
	var err error
	q.External, err = c.readTables()
	return q, err
}

// readTables reads blocks up to one without columns, and returns them as Native, by their tables.
func (c *tcpConn) readTables() (map[string][]byte, error) {
	in := c.raw
	if c.frames != 0 {
		in = wire.NewInput(wire.NewFrameReader(c.raw, wire.DefaultLimits.FrameSize))
	}
	tables := map[string][]byte{}
	for {
		if code, err := c.raw.Byte(); err != nil || proto.ClientCode(code) != proto.ClientCodeData {
			return nil, ErrHangUp
		}
		name, err := c.packets.Str()
		if err != nil {
			return nil, err
		}
		config, left := newConfig(revision, 0), 1
		src := config.NewBlocks(config.NewRawSource(in))
		src.Seek = func() (bool, error) {
			left--
			return left >= 0, nil
		}
		blocks, err := recode(src, newConfig(0, 0))
		if blocks == nil || err != nil {
			return tables, err
		}
		tables[name] = append(tables[name], bytes.Join(blocks[min(1, len(blocks)-1):], nil)...)
	}
}

func (c *tcpConn) send(code proto.ServerCode, blocks [][]byte) {
	for _, block := range blocks {
		code.Encode(&c.out)
		c.out.PutString("")
		c.out.PutRaw(block)
	}
}

// sendAside sends the one block of something other than the rows.
func (c *tcpConn) sendAside(code proto.ServerCode, native []byte, frames wire.Method) {
	if native != nil {
		c.send(code, c.blocksOf(native, frames)[1:])
	}
}

func (c *tcpConn) serveQuery() error {
	const serverCodeProfileEvents = 14
	q, err := c.readQuery()
	if err != nil {
		return err
	}
	answer := c.respond(q)
	c.send(proto.ServerCodeData, c.blocksOf(answer.Native, c.frames))
	c.sendAside(proto.ServerCodeLog, answer.Logs, 0)
	c.sendAside(serverCodeProfileEvents, answer.Events, 0)
	if err := c.flush(); err != nil {
		return err
	}
	if answer.Insert != nil && answer.Err == nil {
		tables, err := c.readTables()
		if err != nil {
			return err
		}
		answer.Err = answer.Insert(tables[""])
	}
	answer.hold(q.Context)
	if exception, ok := errors.AsType[*Exception](answer.Err); ok {
		proto.ServerCodeException.Encode(&c.out)
		(&proto.Exception{Code: proto.Error(exception.Code), Message: exception.Message}).EncodeAware(&c.out, revision)
		return nil
	}
	if answer.Err == nil {
		c.sendAside(proto.ServerCodeTotals, answer.Totals, c.frames)
		proto.ServerCodeProgress.Encode(&c.out)
		proto.Progress{Rows: 1, WroteRows: 2}.EncodeAware(&c.out, revision)
		proto.ServerCodeEndOfStream.Encode(&c.out)
	}
	return answer.Err
}

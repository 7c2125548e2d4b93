package soak

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/go-stomp/stomp/v3/frame"
)

// stompClient speaks to ActiveMQ.
type stompClient struct {
	conn        net.Conn
	reader      *frame.Reader
	writer      *frame.Writer
	destination string
}

func dialSTOMP(q Queue) (client, error) {
	conn, err := net.Dial("tcp", q.URL.Host)
	if err != nil {
		return nil, err
	}
	c := stompClient{conn: conn, reader: frame.NewReader(conn), writer: frame.NewWriter(conn), destination: "/queue/" + q.Name}
	password, _ := q.URL.User.Password()
	err = c.writer.Write(frame.New(frame.CONNECT, frame.AcceptVersion, "1.2", frame.Host, "/", frame.Login, q.URL.User.Username(), frame.Passcode, password))
	if err == nil {
		_, err = c.expect(frame.CONNECTED)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c stompClient) close() { c.conn.Close() }

func (c stompClient) expect(command string) (f *frame.Frame, err error) {
	for f == nil && err == nil { // a heart-beat is no frame
		f, err = c.reader.Read()
	}
	if err == nil && f.Command != command {
		err = fmt.Errorf("got %s: %s", f.Command, f.Header.Get(frame.Message))
	}
	return f, err
}

func (c stompClient) send(_ context.Context, orders []order) error {
	if err := c.conn.SetDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	for _, o := range orders {
		f := frame.New(frame.SEND, frame.Destination, c.destination, frame.Receipt, o.id, "persistent", "true",
			frame.ContentLength, strconv.Itoa(len(o.body)), frame.ContentType, o.contentType,
			"JMSMessageID", o.id, "correlation-id", o.correlationID, "customer", o.customer, "note", o.note)
		f.Body = o.body
		if err := c.writer.Write(f); err != nil {
			return err
		}
	}
	for range orders {
		if _, err := c.expect(frame.RECEIPT); err != nil {
			return err
		}
	}
	return nil
}

func (c stompClient) receive(_ context.Context, record func(arrival)) error {
	err := c.writer.Write(frame.New(frame.SUBSCRIBE, frame.Id, "0", frame.Destination, c.destination, frame.Ack, frame.AckClientIndividual))
	for err == nil {
		var f *frame.Frame
		if f, err = c.expect(frame.MESSAGE); err == nil {
			header := f.Header.Get
			record(arrival{encoding: header("content-encoding"), copy: header(frame.MessageId), order: order{
				id: header("JMSMessageID"), correlationID: header("correlation-id"), contentType: header(frame.ContentType),
				customer: header("customer"), note: header("note"), body: f.Body,
			}})
			err = c.writer.Write(frame.New(frame.ACK, frame.Id, header(frame.Ack)))
		}
	}
	return err
}

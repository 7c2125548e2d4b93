package testbroker

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards TCP connections on loopback, and fails them on demand.
type Proxy struct {
	target  string
	ports   portBlock
	latency atomic.Int64
	rate    atomic.Int64
	running sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener // nil while down
	links    map[*proxyLink]struct{}
	isolated bool
}

// proxyLink is a client's connection and the one to the broker that serves it.
type proxyLink struct {
	client, broker net.Conn
	silent         atomic.Bool
	// holdFrom, if set, is text from the client that silences the link. From then on,
	// what the client sends gathers in held.
	holdFrom atomic.Pointer[string]
	holding  sync.Mutex
	held     []byte
}

// hold reports whether data from the client is to be kept back, and keeps it.
func (l *proxyLink) hold(data []byte) bool {
	from := l.holdFrom.Load()
	if from == nil || !l.silent.Load() && !bytes.Contains(data, []byte(*from)) {
		return false
	}
	l.holding.Lock()
	defer l.holding.Unlock()
	l.held = append(l.held, data...)
	l.silent.Store(true)
	return true
}

func (l *proxyLink) close() {
	l.client.Close()
	l.broker.Close()
}

// NewProxy starts a proxy to target, a host and port. The caller closes it.
func NewProxy(target string) (*Proxy, error) {
	ports, err := reservePorts()
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, ports: ports, links: map[*proxyLink]struct{}{}}
	if err := p.Up(); err != nil {
		ports.release()
		return nil, err
	}
	return p, nil
}

// Address is the host and port that clients connect to.
func (p *Proxy) Address() string { return p.ports.address(0) }

// SetLatency delays data by this much in each direction, without limiting its rate.
func (p *Proxy) SetLatency(oneWay time.Duration) { p.latency.Store(int64(oneWay)) }

// SetRate limits each connection to this many bytes a second from its client. Zero lifts the limit.
func (p *Proxy) SetRate(bytesPerSecond int) { p.rate.Store(int64(bytesPerSecond)) }

// Connections is how many are open.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Cut closes every connection. New ones work.
func (p *Proxy) Cut() { p.closeLinks(func(*proxyLink) bool { return true }) }

// Silence makes every present connection drop its data in both directions.
// Neither end then learns that the other has closed. New connections work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for link := range p.links {
		link.silent.Store(true)
	}
}

// EndSilent closes the silenced connections, so that the broker notices at last.
func (p *Proxy) EndSilent() { p.closeLinks(func(link *proxyLink) bool { return link.silent.Load() }) }

// Isolate is a network partition: it silences every connection, present or new, until Rejoin.
func (p *Proxy) Isolate() {
	p.setIsolated(true)
	p.Silence()
}

// Rejoin ends a partition, and closes the connections that it silenced.
func (p *Proxy) Rejoin() {
	p.setIsolated(false)
	p.EndSilent()
}

func (p *Proxy) setIsolated(isolated bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isolated = isolated
}

// HoldFrom silences each present connection once its client writes text, which
// may be empty. That write and all after it are kept for [Proxy.DeliverLate].
func (p *Proxy) HoldFrom(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for link := range p.links {
		link.holdFrom.Store(&text)
	}
}

// Holds reports whether text is among what is being kept.
func (p *Proxy) Holds(text string) (found bool) {
	p.eachHeld(func(link *proxyLink) { found = found || bytes.Contains(link.held, []byte(text)) })
	return found
}

// DeliverLate gives the broker what was kept, and then the end of the connection.
func (p *Proxy) DeliverLate() {
	p.eachHeld(func(link *proxyLink) {
		_, _ = link.broker.Write(link.held) // the broker may have given up
		_ = link.broker.(*net.TCPConn).CloseWrite()
		link.held = nil
	})
}

func (p *Proxy) eachHeld(visit func(*proxyLink)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for link := range p.links {
		link.holding.Lock()
		if len(link.held) > 0 {
			visit(link)
		}
		link.holding.Unlock()
	}
}

func (p *Proxy) closeLinks(chosen func(*proxyLink) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for link := range p.links {
		if chosen(link) {
			link.close()
			delete(p.links, link)
		}
	}
}

// Down closes every connection, and refuses new ones until Up.
func (p *Proxy) Down() {
	p.mu.Lock()
	if p.listener != nil {
		p.listener.Close()
		p.listener = nil
	}
	p.mu.Unlock()
	p.Cut()
}

// Up accepts connections again after Down.
func (p *Proxy) Up() error {
	listener, err := net.Listen("tcp", p.Address())
	// A child process that is being started has a copy of each socket for a moment, even one that is closed here.
	for deadline := time.Now().Add(time.Second); err != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		listener, err = net.Listen("tcp", p.Address())
	}
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = listener
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(listener, client) })
		}
	})
	return nil
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.Down()
	p.running.Wait()
	p.ports.release()
}

func (p *Proxy) serve(listener net.Listener, client net.Conn) {
	broker, err := net.Dial("tcp", p.target)
	if err != nil {
		client.Close()
		return
	}
	link := &proxyLink{client: client, broker: broker}
	p.mu.Lock()
	if p.listener == listener {
		p.links[link] = struct{}{}
		link.silent.Store(p.isolated)
	} else {
		link.close()
	}
	p.mu.Unlock()

	var directions sync.WaitGroup
	directions.Go(func() { p.forward(link, client, broker) })
	p.forward(link, broker, client)
	directions.Wait()
	p.closeLinks(func(other *proxyLink) bool { return other == link })
}

// forward copies one direction until its sender is done.
func (p *Proxy) forward(link *proxyLink, from, to net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	p.running.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		var limit throttle
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if from == link.client {
				limit.pass(n, p.rate.Load())
			}
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.latency.Load()))}
		}
	})
	for chunk := range chunks {
		time.Sleep(time.Until(chunk.due))
		if from == link.client && link.hold(chunk.data) {
			continue
		}
		if !link.silent.Load() {
			_, _ = to.Write(chunk.data) // the other direction notices a failure
		}
	}
	if !link.silent.Load() {
		link.close()
	}
}

// throttle paces one stream of bytes.
type throttle struct{ busyUntil time.Time }

// pass waits for as long as size bytes take at a rate. An idle stream saves up
// only enough to make good a late wake-up.
func (t *throttle) pass(size int, bytesPerSecond int64) {
	if bytesPerSecond == 0 {
		return
	}
	if earliest := time.Now().Add(-10 * time.Millisecond); t.busyUntil.Before(earliest) {
		t.busyUntil = earliest
	}
	t.busyUntil = t.busyUntil.Add(time.Duration(size) * time.Second / time.Duration(bytesPerSecond))
	time.Sleep(time.Until(t.busyUntil))
}

package safety_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands between the loader and its server, on loopback, and cuts connections.
type proxy struct {
	t        testing.TB
	listener net.Listener
	server   string
	// sent counts what clients have sent, piece by piece.
	sent    atomic.Int64
	trap    atomic.Pointer[trap]
	mutex   sync.Mutex
	sockets []net.Conn
}

// trap is sprung by the first piece from a client for which when is true.
type trap struct {
	when func(piece []byte) bool
	// deliver lets the piece through, and holds back the reply.
	deliver bool
	// halfOpen leaves the server believing that the client is still there.
	halfOpen bool
	// then, if set, runs before the connection is cut.
	then func()
}

func newProxy(t testing.TB, address string) *proxy {
	t.Helper()
	p := &proxy{t: t}
	changed(t, address, func(u *url.URL) { p.server = u.Host })
	var err error
	if p.listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.close)
	go func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// route returns the address by way of the proxy, which has to read what is sent.
func (p *proxy) route(address string) string {
	return changed(p.t, address, func(u *url.URL) { u.Host, u.RawQuery = p.listener.Addr().String(), "sslmode=disable" })
}

func (p *proxy) close() {
	_ = p.listener.Close()
	p.cutAll()
}

func (p *proxy) cutAll() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
	p.sockets = nil
}

// sprung reports whether the trap has been sprung, and takes it away.
func (p *proxy) sprung() bool { return p.trap.Swap(nil) == nil }

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(p.t.Context(), "tcp", p.server)
	if err != nil {
		return
	}
	p.mutex.Lock()
	p.sockets = append(p.sockets, client, server)
	p.mutex.Unlock()
	replies := &gate{to: client}
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		if _, _ = io.Copy(replies, server); !replies.shut.Load() {
			_ = client.Close()
		}
	}()
	buffer := make([]byte, 256<<10)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			_ = server.Close()
			return
		}
		p.sent.Add(1)
		set := p.trap.Load()
		if set == nil || !set.when(buffer[:n]) || !p.trap.CompareAndSwap(set, nil) {
			_, _ = server.Write(buffer[:n])
			continue
		}
		if replies.shut.Store(true); set.deliver {
			_, _ = server.Write(buffer[:n])
		}
		if set.then != nil {
			set.then()
		}
		if !set.halfOpen {
			// The server reads what it has been sent before it finds the end.
			_ = server.(*net.TCPConn).CloseWrite()
		}
		return
	}
}

// gate swallows what comes once it is shut.
type gate struct {
	to   io.Writer
	shut atomic.Bool
}

func (g *gate) Write(data []byte) (int, error) {
	if g.shut.Load() {
		return len(data), nil
	}
	return g.to.Write(data)
}

// after is true from the piece that holds first on, for one that holds second.
func after(first, second string) func([]byte) bool {
	var seen atomic.Bool
	return func(piece []byte) bool {
		if bytes.Contains(piece, []byte(first)) {
			seen.Store(true)
		}
		return seen.Load() && bytes.Contains(piece, []byte(second))
	}
}

// publishing is true for the COMMIT that follows the run log's entries, in a process's first load.
func publishing() func([]byte) bool { return after("insert into loader.run_files", "commit\x00") }

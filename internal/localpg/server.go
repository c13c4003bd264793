// Package localpg runs a private PostgreSQL on loopback, in a temporary folder.
package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	startPatience = 2 * time.Minute
	portAttempts  = 3
)

// Server is a private PostgreSQL. Its methods are not for concurrent use.
type Server struct {
	// URL names the database postgres, as the superuser postgres.
	URL  string
	Port int
	// Bin is the folder of the server's programs.
	Bin string

	folder   string
	password string
	settings []string
	account  account
	janitor  *exec.Cmd
	lifeline io.Closer
	process  *os.Process
	exited   chan struct{}
}

// Start starts a server with settings written as "name=value". The server
// outlives ctx: it runs until Stop, or until this process ends in any way.
func Start(ctx context.Context, settings ...string) (*Server, error) {
	account, err := serverAccount()
	if err != nil {
		return nil, err
	}
	folder, err := account.tempFolder(ctx)
	if err != nil {
		return nil, fmt.Errorf("start a private PostgreSQL: %w", err)
	}
	s := &Server{folder: folder, password: rand.Text(), settings: settings, account: account}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a private PostgreSQL: %w", err), s.Stop())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.Bin, err = s.findBinaries(ctx); err != nil {
		return err
	}
	if err := s.startJanitor(ctx); err != nil {
		return err
	}
	if err := s.initialize(ctx); err != nil {
		return err
	}
	// Another process may take a free port before the server binds it.
	for range portAttempts {
		if s.Port, err = FreePort(ctx); err != nil {
			return err
		}
		s.URL = fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/postgres?sslmode=disable", s.password, s.Port)
		if err = s.Restart(ctx); err == nil || !strings.Contains(err.Error(), "could not bind") {
			break
		}
	}
	return err
}

// startJanitor starts a shell that cleans up once its input closes, which the
// kernel does for us even after kill -9.
func (s *Server) startJanitor(ctx context.Context) (err error) {
	const script = `read -r _; "$1/pg_ctl" stop -D "$2/data" -m immediate; rm -rf "$2" || { sleep 2; rm -rf "$2"; }`
	janitor := s.account.command(context.WithoutCancel(ctx), "/bin/sh", "-c", script, "janitor", s.Bin, s.folder)
	if s.lifeline, err = janitor.StdinPipe(); err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	s.janitor = janitor
	return nil
}

func (s *Server) initialize(ctx context.Context) error {
	passwordFile := filepath.Join(s.folder, "password")
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return err
	}
	if err := s.account.own(passwordFile); err != nil {
		return err
	}
	locale := "C.UTF-8"
	if runtime.GOOS == "darwin" {
		locale = "en_US.UTF-8"
	}
	output, err := s.account.command(ctx, filepath.Join(s.Bin, "initdb"), "--pgdata", filepath.Join(s.folder, "data"),
		"--username=postgres", "--auth=scram-sha-256", "--pwfile", passwordFile,
		"--encoding=UTF8", "--locale", locale, "--lc-messages=C", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

// Restart starts the server again on the same port and data, after Crash or
// after a clean shutdown of its own, and waits until it takes connections.
func (s *Server) Restart(ctx context.Context) error {
	s.halt(syscall.SIGINT)
	log, err := os.Create(filepath.Join(s.folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"-D", filepath.Join(s.folder, "data"), "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	postgres := s.account.command(context.WithoutCancel(ctx), filepath.Join(s.Bin, "postgres"), args...)
	postgres.Stdout, postgres.Stderr = log, log
	if err := postgres.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = postgres.Process, exited
	go func() {
		_ = postgres.Wait() // The log says why it ended.
		close(exited)
	}()
	return s.awaitConnections(ctx)
}

func (s *Server) awaitConnections(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, s.URL)
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-s.exited:
			return fmt.Errorf("postgres stopped:\n%s", s.Log())
		case <-ctx.Done():
			return fmt.Errorf("wait for postgres: %w\n%s", errors.Join(ctx.Err(), err), s.Log())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Scratch returns the path for a file that is removed with the server, however this process ends.
func (s *Server) Scratch(name string) string { return filepath.Join(s.folder, name) }

// Log returns what the server has logged since it last started.
func (s *Server) Log() string {
	text, err := os.ReadFile(filepath.Join(s.folder, "log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Crash stops the server without a checkpoint, so that Restart has to recover.
func (s *Server) Crash() { s.halt(syscall.SIGQUIT) }

func (s *Server) halt(signal os.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(signal) // It fails only if the server is gone already.
	<-s.exited
	s.process = nil
}

// Stop ends the server and removes its data. A second call does nothing.
func (s *Server) Stop() error {
	s.Crash()
	var err error
	if s.janitor != nil {
		err = errors.Join(s.lifeline.Close(), s.janitor.Wait())
		s.janitor = nil
	}
	return errors.Join(err, os.RemoveAll(s.folder))
}

// FreePort returns a loopback port that nothing listens on just now.
func FreePort(ctx context.Context) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

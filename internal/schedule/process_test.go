package schedule_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// process is the built command, running.
type process struct {
	*exec.Cmd
	w   *world
	log string
}

func (w *world) start(args ...string) *process {
	w.T.Helper()
	log, err := os.CreateTemp(w.Dir, "log")
	w.must(err)
	defer log.Close()
	p := &process{Cmd: w.Command(args...), w: w, log: log.Name()}
	p.Stderr = log
	w.must(p.Start())
	w.T.Cleanup(func() {
		if p.kill(); w.T.Failed() {
			w.T.Logf("process %d said:\n%s", p.Process.Pid, p.said())
		}
	})
	return p
}

func (w *world) serve() *process { return w.start("serve", "--listen", "127.0.0.1:0") }

func (p *process) kill() {
	_ = p.Process.Kill() // It may have ended already.
	_ = p.Wait()
}

func (p *process) said() string {
	text, _ := os.ReadFile(p.log) // The test's folder may be gone.
	return string(text)
}

func (p *process) await(words string) {
	p.w.T.Helper()
	p.w.Eventually("the log has "+words, func() bool { return strings.Contains(p.said(), words) })
}

func (p *process) terminate() {
	p.w.T.Helper()
	p.w.must(p.Process.Signal(syscall.SIGTERM))
	p.await("stopping")
}

// expectExit waits for the end, and checks that all that was logged is JSON.
func (p *process) expectExit(status int) {
	p.w.T.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.w.T.Errorf("ended with %v, want status %d", err, status)
	}
	for line := range strings.Lines(p.said()) {
		if !json.Valid([]byte(line)) {
			p.w.T.Errorf("not JSON: %s", line)
		}
	}
}

// call runs the command to its end, and returns all that it printed.
func (w *world) call(status int, args ...string) string {
	w.T.Helper()
	stdout, stderr, got := w.Call(args...)
	if got != status {
		w.T.Fatalf("%q ended with status %d, want %d:\n%s%s", args, got, status, stdout, stderr)
	}
	return stdout + stderr
}

func (w *world) await(query, want string) {
	w.T.Helper()
	w.Eventually(query+" gives "+want, func() bool { return w.Query(query) == want })
}

// gated is the option of a table whose loads wait, just before they publish, while the gate is shut.
const gated = `checks: {gate: "select 1 where pg_advisory_xact_lock_shared(1)::text = 'x'"}`

func (w *world) shutGate() { w.Exec("select pg_advisory_lock(1)") }

func (w *world) openGate() { w.Exec("select pg_advisory_unlock(1)") }

func (w *world) awaitAtGate(loads int) {
	w.T.Helper()
	w.await(`select count(*) from pg_locks where locktype = 'advisory' and objid = 1 and classid = 0 and not granted
		and database = (select oid from pg_database where datname = current_database())`, fmt.Sprint(loads))
}

func (w *world) awaitAmounts(table, want string) {
	w.T.Helper()
	w.Eventually(table+" has "+want, func() bool { return w.amounts(table) == want })
}

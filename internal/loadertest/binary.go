package loadertest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"warehouse-loader/internal/pgtest"
)

var binaryDir string

// Main is the body of a TestMain whose tests use Binary.
func Main(m *testing.M) {
	status := pgtest.Run(m)
	if binaryDir != "" {
		_ = os.RemoveAll(binaryDir)
	}
	os.Exit(status)
}

var build = sync.OnceValues(func() (path string, err error) {
	if binaryDir, err = os.MkdirTemp("", "loader-test-"); err != nil {
		return "", err
	}
	path = filepath.Join(binaryDir, "loader")
	//nolint:noctx // The build outlives the test that first needs it.
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "warehouse-loader/cmd/loader").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// Binary returns the path of the loader command, built once for the package's tests.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Command returns the loader command, set to run in Dir against the fixture's database.
func (f *Fixture) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.T.Context(), Binary(f.T), args...)
	cmd.Dir = f.Dir
	cmd.Env = append(os.Environ(), "DATABASE_URL="+f.URL, "LOADER_CONFIG=", "XDG_STATE_HOME="+filepath.Join(f.Dir, ".state"))
	return cmd
}

// Call runs the loader command to its end.
func (f *Fixture) Call(args ...string) (stdout, stderr string, status int) {
	f.T.Helper()
	var out, said bytes.Buffer
	cmd := f.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &said
	if err := cmd.Run(); err != nil {
		if exit, ended := errors.AsType[*exec.ExitError](err); !ended || !exit.Exited() {
			f.T.Fatalf("%v: %s", err, said.String())
		}
	}
	return out.String(), said.String(), cmd.ProcessState.ExitCode()
}

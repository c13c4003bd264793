package localpg

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	embedded "github.com/fergusstrange/embedded-postgres"
	"github.com/jackc/pgx/v5/pgconn"
)

// ask returns the first value of the last statement's result.
func ask(t *testing.T, url, sql string) (string, error) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url)
	if err != nil {
		return "", err
	}
	defer conn.Close(t.Context())
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func TestServerSurvivesACrashAndCleansUp(t *testing.T) {
	s, err := Start(t.Context(), "work_mem=13MB")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Error("a second Stop:", err)
		}
	})
	got, err := ask(t, s.URL, `create table kept as select 7 n; select current_setting('work_mem') || lower('É')`)
	if err != nil || got != "13MBé" {
		t.Fatalf("got %q, %v", got, err)
	}
	if _, err := ask(t, strings.Replace(s.URL, s.password, "wrong", 1), "select 1"); err == nil {
		t.Error("a wrong password was let in")
	}
	s.Crash()
	if _, err := ask(t, s.URL, "select 1"); err == nil {
		t.Error("a crashed server answered")
	}
	if err := s.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, err := ask(t, s.URL, "select n from kept"); err != nil || got != "7" || !strings.Contains(s.Log(), "automatic recovery") {
		t.Errorf("after recovery got %q, %v\n%s", got, err, s.Log())
	}
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(s.folder); !os.IsNotExist(err) {
		t.Errorf("the folder is still there: %v", err)
	}
}

func TestKilledParentLeavesNothing(t *testing.T) {
	if os.Getenv("LOCALPG_PARENT") != "" {
		s, err := Start(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println(s.URL, s.folder)
		time.Sleep(time.Minute)
		t.Fatal("nobody killed this process", s.Stop())
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "LOCALPG_PARENT=1")
	output, err := parent.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	var url, folder string
	if _, err := fmt.Fscan(bufio.NewReader(output), &url, &folder); err != nil {
		t.Fatal(err)
	}
	if _, err := ask(t, url, "select 1"); err != nil {
		t.Fatal(err)
	}
	if err := parent.Process.Kill(); err != nil || parent.Wait() == nil {
		t.Fatal("the parent was not killed:", err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(folder); os.IsNotExist(err) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the folder is still there")
		}
	}
	if _, err := ask(t, url, "select 1"); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("the port still answers: %v", err)
	}
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	if _, err := Start(t.Context(), "no_such_setting=1"); err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("bad setting: %v", err)
	}
	t.Setenv("LOADER_PG_BIN", t.TempDir())
	if _, err := Start(t.Context()); err == nil || !strings.Contains(err.Error(), "LOADER_PG_BIN") {
		t.Errorf("empty folder: %v", err)
	}
}

func TestFailedDownloadNamesTheWayOut(t *testing.T) {
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	config := embedded.DefaultConfig().BinaryRepositoryURL(mirror.URL).CachePath(t.TempDir())
	if _, err := download(t.Context(), config, t.TempDir()); err == nil || !strings.Contains(err.Error(), "LOADER_PG_BIN") {
		t.Errorf("got %v", err)
	}
}

// Package configs_test checks the examples as far as that goes without Docker, systemd or a cluster.
package configs_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/web"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		pgtest.Missing(t, program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func servable(t *testing.T, text string) *config.Config {
	t.Setenv("LOADER_TOKEN", "sesame")
	settings, err := config.Parse("loader.yaml", []byte(text))
	if err == nil {
		err = web.CheckListen(settings)
	}
	if err != nil || settings.Grace >= 45*time.Second {
		t.Fatalf("%v: %+v", err, settings)
	}
	return settings
}

func TestCompose(t *testing.T) {
	f := loadertest.New(t, read(t, "compose/schema.sql"))
	f.ExpectCounts(f.Load(servable(t, read(t, "compose/loader.yaml")).Tables[0], "Order No,Customer,Amount\n1,a,2.50\n"), "inserted 1")
	t.Setenv("POSTGRES_PASSWORD", "p")
	run(t, "", "docker-compose", "--file", "compose/compose.yaml", "config", "--quiet")
}

func TestKubernetesConfig(t *testing.T) {
	var configMap struct{ Data map[string]string }
	if err := yaml.Unmarshal([]byte(read(t, "kubernetes/loader.yaml")), &configMap); err != nil {
		t.Fatal(err)
	}
	if settings := servable(t, configMap.Data["loader.yaml"]); len(settings.Tables) != 1 {
		t.Errorf("got %+v", settings)
	}
}

func TestSystemdUnit(t *testing.T) {
	if unit := read(t, "systemd/loader.service"); !strings.Contains(unit, "\nRestart=on-failure\n") || strings.Contains(unit, "\nRestartPreventExitStatus") {
		t.Error("the service would stay down after a panic")
	}
	// The program has to exist.
	path := filepath.Join(t.TempDir(), "loader.service")
	if err := os.WriteFile(path, bytes.ReplaceAll([]byte(read(t, "systemd/loader.service")), []byte("/usr/local/bin/loader"), []byte(os.Args[0])), 0o644); err != nil {
		t.Fatal(err)
	}
	if complaints := run(t, "", "systemd-analyze", "verify", path); strings.Contains(complaints, "loader.service") {
		t.Error(complaints)
	}
}

func TestAlertsAndDocsNameRealMetrics(t *testing.T) {
	f := loadertest.New(t, read(t, "compose/schema.sql"))
	f.Load(config.NewTable("orders"), "order_no,customer,amount\n1,a,2.50\n")
	handler, err := web.New(f.Loader.Pool, &config.Config{Listen: "localhost:0", Notify: []config.Destination{{Name: "hook"}}})
	if err != nil {
		t.Fatal(err)
	}
	served := httptest.NewRecorder()
	handler.ServeHTTP(served, httptest.NewRequest(http.MethodGet, "http://localhost/metrics", nil))
	metrics := served.Body.String()
	_, documented, _ := strings.Cut(read(t, "../docs/operations.md"), "\n## Metrics")
	documented, _, _ = strings.Cut(documented, "\n## ")
	names := regexp.MustCompile(`\bloader_\w+`)
	for _, name := range names.FindAllString(read(t, "prometheus/alerts.yaml")+documented, -1) {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("%s is not served", name)
		}
	}
	for _, name := range names.FindAllString(metrics, -1) {
		if !strings.Contains(documented, name) {
			t.Errorf("%s is not documented", name)
		}
	}
	run(t, "", "promtool", "test", "rules", "prometheus/alerts_test.yaml")
	run(t, metrics, "promtool", "check", "metrics")
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"warehouse-loader/internal/fault"
)

const (
	defaultPath   = "loader.yaml"
	defaultMemory = 512 << 20
	mostWorkers   = 1024
)

// Load reads the file at path, else the one in LOADER_CONFIG, else ./loader.yaml.
// If none is named and there is no ./loader.yaml, it returns the defaults.
// Every error is a *fault.Usage, with a line for each mistake.
func Load(path string) (*Config, error) {
	named := cmp.Or(path, os.Getenv("LOADER_CONFIG"))
	path = Find(path)
	text, err := os.ReadFile(path)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return defaults(), nil
	}
	if err != nil {
		return nil, fault.Usagef("read the config: %v", err)
	}
	return Parse(path, text)
}

// Parse reads text as if it were the file at path.
func Parse(path string, text []byte) (c *Config, err error) {
	c = defaults()
	if c.Path, err = filepath.Abs(path); err != nil {
		return nil, fault.Usagef("read the config: %v", err)
	}
	if err := c.read(text); err != nil {
		return nil, fault.Usagef("%s, %s", path, strings.ReplaceAll(err.Error(), "\nline ", "\n"+path+", line "))
	}
	return c, nil
}

// Find returns the path of the file that Load reads, whether it exists or not.
func Find(path string) string { return cmp.Or(path, os.Getenv("LOADER_CONFIG"), defaultPath) }

func defaults() *Config {
	return &Config{
		Listen:       "127.0.0.1:8080",
		Memory:       memoryWithin(memlimit.FromCgroup),
		LockPatience: 15 * time.Minute,
		Grace:        30 * time.Second,
		Journal:      filepath.Join(stateFolder(), "journal.jsonl"),
	}
}

func memoryWithin(containerLimit func() (uint64, error)) int64 {
	limit, err := containerLimit()
	if err != nil || limit == 0 {
		return defaultMemory
	}
	return int64(min(defaultMemory, limit/4*3))
}

func stateFolder() string {
	const name = "warehouse-loader"
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, name)
	}
	// A container gives a user that it does not know "/" for a home.
	if home, err := os.UserHomeDir(); err == nil && home != "/" {
		return filepath.Join(home, ".local", "state", name)
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("%s-%d", name, os.Getuid()))
}

func (c *Config) read(text []byte) error {
	root, err := parseYAML(text)
	if err != nil {
		return err
	}
	return keys{
		"database":          value(&c.Database, trimmed),
		"listen":            value(&c.Listen, listenAddress),
		"token":             value(&c.Token, trimmed),
		"memory":            value(&c.Memory, memorySize),
		"spill_dir":         value(&c.SpillDir, c.location),
		"workers":           value(&c.Workers, countUpTo(mostWorkers)),
		"lock_patience":     value(&c.LockPatience, ParseDuration),
		"grace":             value(&c.Grace, ParseDuration),
		"journal":           value(&c.Journal, c.location),
		"keep_runs":         value(&c.KeepRuns, ParseDuration),
		"subscribers_ready": value(&c.SubscribersReady, boolean),
		"tables":            each(c.addTable),
		"notify":            each(c.addDestination),
	}.set(root)
}

// location makes a relative path start at the config's folder.
func (c *Config) location(text string) (string, error) {
	text, err := trimmed(text)
	if err != nil || text == "-" || filepath.IsAbs(text) || strings.Contains(text, "://") {
		return text, err
	}
	if inHome, found := strings.CutPrefix(text, "~/"); found {
		home, err := os.UserHomeDir()
		return filepath.Join(home, inHome), err
	}
	return filepath.Join(filepath.Dir(c.Path), text), nil
}

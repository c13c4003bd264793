package localpg

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	embedded "github.com/fergusstrange/embedded-postgres"
)

const oldestVersion = 15

// usualPlaces are where packages put a server without putting it on the PATH.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"${CONDA_PREFIX}/bin",
	"/opt/conda/bin",
}

// findBinaries returns the folder of an installed server, or else downloads one.
func (s *Server) findBinaries(ctx context.Context) (string, error) {
	if named := os.Getenv("LOADER_PG_BIN"); named != "" {
		bin, err := filepath.Abs(named)
		if err == nil {
			err = s.checkBinaries(ctx, bin)
		}
		if err != nil {
			return "", fmt.Errorf("LOADER_PG_BIN: %w", err)
		}
		return bin, nil
	}
	for _, bin := range installedFolders() {
		if s.checkBinaries(ctx, bin) == nil {
			return bin, nil
		}
	}
	return download(ctx, embedded.DefaultConfig(), s.folder)
}

func installedFolders() []string {
	var folders []string
	if program, err := exec.LookPath("postgres"); err == nil {
		if target, err := filepath.EvalSymlinks(program); err == nil {
			folders = append(folders, filepath.Dir(target))
		}
	}
	for _, place := range usualPlaces {
		matches, _ := filepath.Glob(os.ExpandEnv(place)) // A bad pattern matches nothing.
		slices.Reverse(matches)
		folders = append(folders, matches...)
	}
	return folders
}

// checkBinaries asks as the server's account, which may not reach all that root can.
func (s *Server) checkBinaries(ctx context.Context, bin string) error {
	if _, err := os.Stat(filepath.Join(bin, "initdb")); err != nil {
		return err
	}
	output, err := s.account.command(ctx, filepath.Join(bin, "postgres"), "--version").Output()
	if err != nil {
		return err
	}
	var version int
	if _, err := fmt.Sscanf(string(output), "postgres (PostgreSQL) %d", &version); err != nil {
		return fmt.Errorf("read the version of %s/postgres: %w", bin, err)
	}
	if version < oldestVersion {
		return fmt.Errorf("%s holds PostgreSQL %d, and %d or newer is needed", bin, version, oldestVersion)
	}
	return nil
}

// download unpacks a server under folder; the library caches the archive in the user's home.
func download(ctx context.Context, config embedded.Config, folder string) (string, error) {
	// The library cannot run a server as root, and has no call that only
	// downloads. A data folder that cannot exist stops it right after unpacking.
	unpacked := filepath.Join(folder, "download")
	config = config.Port(0).Logger(io.Discard).RuntimePath(unpacked).DataPath(filepath.Join(os.DevNull, "none"))
	stopped := make(chan error, 1)
	go func() { stopped <- embedded.NewDatabase(config).Start() }()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case cause := <-stopped:
		bin := filepath.Join(unpacked, "bin")
		if _, err := os.Stat(filepath.Join(bin, "postgres")); err != nil {
			return "", fmt.Errorf("no PostgreSQL %d or newer is installed, and the download failed: %w; "+
				"install one, or name the folder of its programs in LOADER_PG_BIN", oldestVersion, cause)
		}
		return bin, nil
	}
}

package localpg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// account is who runs the server. Without a credential it is this process's user.
type account struct{ credential *syscall.Credential }

// serverAccount picks another user for root, as whom PostgreSQL will not run.
func serverAccount() (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		// macOS gives nobody negative ids.
		uid, uidErr := strconv.Atoi(found.Uid)
		gid, gidErr := strconv.Atoi(found.Gid)
		return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr)
	}
	return account{}, errors.New("PostgreSQL does not run as root, and there is no user postgres or nobody to run it")
}

// command prepares a program in a process group of its own, out of Ctrl-C's reach.
func (a account) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential, Setpgid: true}
	return cmd
}

func (a account) own(path string) error {
	if a.credential == nil {
		return nil
	}
	return os.Chown(path, int(a.credential.Uid), int(a.credential.Gid))
}

// tempFolder makes a folder that the account can reach, which root's own TMPDIR may not be.
func (a account) tempFolder(ctx context.Context) (string, error) {
	parent := os.TempDir()
	if a.credential != nil && a.command(ctx, "/bin/sh", "-c", `test -w "$0"`, parent).Run() != nil {
		parent = "/tmp"
	}
	folder, err := os.MkdirTemp(parent, "loader-postgres-")
	if err != nil {
		return "", err
	}
	if err := a.own(folder); err != nil {
		return "", errors.Join(fmt.Errorf("hand the server its folder: %w", err), os.Remove(folder))
	}
	return folder, nil
}

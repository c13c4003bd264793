package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"warehouse-loader/internal/doctest"
	"warehouse-loader/internal/loadertest"
)

func TestReadmeCommands(t *testing.T) {
	blocks, err := doctest.Blocks("README.md", "# warehouse-loader", "sh")
	if err != nil {
		t.Fatal(err)
	}
	f, bin := loadertest.New(t, ""), t.TempDir()
	shell := func(folder, script, want string) {
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
		cmd.Dir, cmd.Env = folder, f.Command().Env
		cmd.Env = append(cmd.Env, "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"))
		if output, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile("(?s)"+want).Match(output) {
			t.Fatalf("%s: %v, want %q in:\n%s", script, err, want, output)
		}
	}
	// The block's last command is the one that is running.
	setUp, _, found := strings.Cut(blocks[0], "go test ./...")
	if !found {
		t.Fatal("the first block does not end with the test command")
	}
	shell(doctest.Root(), setUp, "500 updated")
	shell(f.Dir, strings.Join(blocks[1:], ""), `orders-\{date\}\.csv.*2 inserted.*RUN.*dry run.*1 updated.*rolled.back`)
	f.Expect("select order_no, amount from orders order by 1", "1001|19.90", "1002|5.00")
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(doctest.Root(), "docs", "*.md"))
	for _, page := range append(pages, filepath.Join(doctest.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			target, err := text, error(nil)
			if link[1] != "" {
				target, err = os.ReadFile(filepath.Join(filepath.Dir(page), link[1]))
			}
			heading := regexp.MustCompile(`(?im)^#+ \W*` + strings.ReplaceAll(link[2], "-", `\W+`) + `\W*$`)
			if err != nil || link[2] != "" && !heading.Match(target) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(page), link[0])
			}
		}
	}
}

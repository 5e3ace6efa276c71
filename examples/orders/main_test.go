package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestItPrintsWhatTheReadmeShowsAndCleansUp(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, want, _ := strings.Cut(string(readme), "```text\n")
	want, _, _ = strings.Cut(want, "```")

	temp := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", "run", "./examples/orders")
	cmd.Dir, cmd.Env, cmd.Stderr = "../..", append(os.Environ(), "TMPDIR="+temp), t.Output()
	got, err := cmd.Output()
	if err != nil || string(got) != want {
		t.Errorf("got %v and:\n%s\nwant:\n%s", err, got, want)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("it left %v behind: %v", left, err)
	}
}

package interop

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

var (
	binaryFlag = flag.String("binary", "", "test this peeklock binary instead of building one")
	killRounds = flag.Int("kill-rounds", 4, "how many times TestKillUnderLoad kills a server under load")
	seed       = flag.Uint64("seed", 1, "chooses the moments of the kills")
)

var buildDir string

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(buildDir)
		os.Exit(code)
	}))
}

// binary returns the path of the program, which it builds on first use.
var binary = sync.OnceValues(func() (_ string, err error) {
	if *binaryFlag != "" {
		return filepath.Abs(*binaryFlag)
	}
	if buildDir, err = os.MkdirTemp("", "peeklock-interop-"); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "peeklock")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", path, "./cmd/peeklock")
	build.Dir = "../.."
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the binary: %w\n%s", err, output)
	}
	return path, nil
})

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// What the users of the official emulators' images rely on.
const (
	emulatorConfig   = "/ServiceBus_Emulator/ConfigFiles/Config.json"
	emulatorHubs     = "/Eventhubs_Emulator/ConfigFiles/Config.json"
	emulatorAMQPPort = "5672"
	emulatorHTTPPort = "5300"
	emulatorReady    = "Emulator Service is Successfully Up!"
)

// readyLine is the annotation of a command that prints a line once it serves.
const readyLine = "ready line"

// newEmulator is serve with other defaults.
func newEmulator(configFiles ...string) *cobra.Command {
	cmd := newServe()
	cmd.Use = "emulator"
	cmd.Short = "Run the broker as the official emulator's container does"
	cmd.Long = "Run the broker as the official emulator's container does: in memory, with --dev, on ports\n" +
		emulatorAMQPPort + " and " + emulatorHTTPPort + " (or EMULATOR_HTTP_PORT) of every address, and with those of these files that are there:\n  " +
		strings.Join(configFiles, "\n  ") + "\n" +
		"Everyone who can reach it can read, change and delete everything. Outside a container, use serve."
	cmd.Example = ""
	cmd.Annotations = map[string]string{readyLine: emulatorReady}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return emulate(cmd.Flags(), configFiles) }

	flags := cmd.Flags()
	dev := flags.Lookup("dev")
	dev.DefValue = "true"
	_ = dev.Value.Set(dev.DefValue) // a valid bool
	flags.Lookup("listen").Usage = "serve every protocol on `HOST:PORT`, in place of the emulator's ports; repeatable"
	flags.Lookup("data").Usage = "keep messages in `DIR`, and not in memory"
	return cmd
}

// emulate fills in what neither a flag nor its variable has said.
func emulate(flags *pflag.FlagSet, configFiles []string) error {
	if memory := flags.Lookup("memory"); flags.Lookup("data").Value.String() == "" && flags.Lookup("store").Value.String() == "" {
		if (memory.Changed || os.Getenv("PEEKLOCK_MEMORY") != "") && memory.Value.String() == "false" {
			return errors.New("memory is turned off, and there is no folder or database: set PEEKLOCK_DATA or PEEKLOCK_STORE")
		}
		_ = memory.Value.Set("true") // a valid bool
	}

	// Replace, unlike Set, takes a comma as a part of a value.
	list := func(name string) pflag.SliceValue { return flags.Lookup(name).Value.(pflag.SliceValue) }
	mounted := slices.DeleteFunc(slices.Clone(configFiles), func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist)
	})
	if err := list("config").Replace(append(mounted, list("config").GetSlice()...)); err != nil {
		return err
	}
	if len(list("listen").GetSlice()) > 0 || flags.Changed("listen") {
		return nil
	}
	port := cmp.Or(os.Getenv("EMULATOR_HTTP_PORT"), emulatorHTTPPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf("EMULATOR_HTTP_PORT is %q: use a port from 1 to 65535", port)
	}
	return list("listen").Replace(slices.Compact([]string{":" + emulatorAMQPPort, ":" + port}))
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/sessionbench"
)

func newBench() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the broker on this machine",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newBenchSessions())
	return cmd
}

func newBenchSessions() *cobra.Command {
	grid := sessionbench.Grid{Works: sessionbench.Works}
	var chart string
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "Chart throughput against the number of sessions",
		Long: "Chart throughput against the number of sessions, in process and in memory,\n" +
			"with no work and with 1 ms of work a message. The defaults take about a minute.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkGrid(&grid); err != nil {
				return err
			}
			if info, err := os.Stat(filepath.Dir(chart)); err != nil || !info.IsDir() {
				return fmt.Errorf("--out: the folder %s does not exist: create it first", filepath.Dir(chart))
			}
			err := grid.Measure(cmd.Context(), func(done, total int) {
				fmt.Fprintf(cmd.ErrOrStderr(), "\rMeasuring: %d of %d runs", done, total)
			})
			if fmt.Fprint(cmd.ErrOrStderr(), "\n\n"); err != nil {
				return err
			}
			if err := grid.WriteTable(cmd.OutOrStdout()); err != nil {
				return err
			}
			if err := os.WriteFile(chart, grid.Chart(), 0o644); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "\nThe chart is in %s.\n", chart)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&chart, "out", "sessions.svg", "write the chart to `FILE`")
	flags.IntSliceVar(&grid.Sessions, "sessions", sessionbench.Sessions, "the session `COUNTS` to measure")
	flags.IntSliceVar(&grid.Consumers, "consumers", sessionbench.Consumers, "the consumer `COUNTS` to measure")
	flags.DurationVar(&grid.Duration, "duration", 300*time.Millisecond, "the length of one run")
	flags.IntVar(&grid.Rounds, "rounds", 3, "how many runs each median is taken from")
	return cmd
}

func checkGrid(g *sessionbench.Grid) error {
	g.Sessions = slices.Compact(slices.Sorted(slices.Values(g.Sessions)))
	g.Consumers = slices.Compact(slices.Sorted(slices.Values(g.Consumers)))
	switch {
	case len(g.Sessions) == 0 || g.Sessions[0] < 1 || slices.Max(g.Sessions) > 1_000_000:
		return fmt.Errorf("--sessions is %v: use counts from 1 to 1000000", g.Sessions)
	case len(g.Consumers) == 0 || len(g.Consumers) > 7 || g.Consumers[0] < 1 || slices.Max(g.Consumers) > 10_000:
		return fmt.Errorf("--consumers is %v: use up to 7 counts from 1 to 10000", g.Consumers)
	case g.Duration <= 0:
		return fmt.Errorf("--duration is %v: use a positive one, such as 300ms", g.Duration)
	case g.Rounds < 1:
		return fmt.Errorf("--rounds is %d: use at least 1", g.Rounds)
	}
	return nil
}

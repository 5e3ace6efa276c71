package main

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/tracing"
	"github.com/peeklock/peeklock/server"
)

// observeFlags say where a server's log and spans go.
type observeFlags struct{ format, level, endpoint string }

func (o *observeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&o.format, "log-format", "text", "write the log as `FORMAT`: text or json")
	flags.StringVar(&o.level, "log-level", "info", "log from `LEVEL` up: debug, info, warn or error")
	flags.StringVar(&o.endpoint, "otlp-endpoint", "", "send spans to the OTLP/HTTP collector at `URL` (default: OTEL_EXPORTER_OTLP_ENDPOINT, or none)")
}

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

func (o *observeFlags) apply(config *server.Config, log io.Writer) error {
	level, ok := logLevels[strings.ToLower(o.level)]
	if !ok {
		return fmt.Errorf("--log-level is %q: use debug, info, warn or error", o.level)
	}
	switch options := (&slog.HandlerOptions{Level: level}); strings.ToLower(o.format) {
	case "text":
		config.Logger = slog.New(slog.NewTextHandler(log, options))
	case "json":
		config.Logger = slog.New(slog.NewJSONHandler(log, options))
	default:
		return fmt.Errorf("--log-format is %q: use text or json", o.format)
	}

	if o.endpoint != "" {
		config.TracesURL = tracing.URLOf(o.endpoint)
	} else if url := tracing.URLFromEnvironment(); url != "" {
		// A platform may set these for all that it runs, which must not keep a broker from starting.
		if err := tracing.Check(url); err != nil {
			config.Logger.Warn("tracing is off", "cause", err)
		} else {
			config.TracesURL = url
		}
	}
	return nil
}

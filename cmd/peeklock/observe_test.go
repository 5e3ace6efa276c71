package main

import (
	"strings"
	"testing"

	"github.com/peeklock/peeklock/server"
)

func TestObservingFlagsAreChecked(t *testing.T) {
	for flag, mention := range map[string]string{"--log-format=xml": "text or json", "--log-level=loud": "debug, info", "--otlp-endpoint=localhost:4318": "HTTP URL"} {
		wantRefusal(t, mention, "serve", "--memory", "--listen", "127.0.0.1:0", flag)
	}
}

func TestAnUnusableEnvironmentOnlyWarns(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:0")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc")
	var (
		config server.Config
		log    strings.Builder
	)
	if err := (&observeFlags{format: "json", level: "warn"}).apply(&config, &log); err != nil || config.TracesURL != "" {
		t.Fatal(err, config.TracesURL)
	}
	config.Logger.Info("below the level")
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"msg":"tracing is off","cause":"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL`) {
		t.Fatal(got)
	}
}

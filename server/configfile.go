package server

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/peeklock/peeklock/internal/auth"
	configfile "github.com/peeklock/peeklock/internal/config"
)

// configFiles is what [Config.ConfigFiles] say.
type configFiles struct {
	keys          []auth.Key
	issuer        auth.IssuerConfig
	namespaceName string // empty unless a file gives one

	content *configfile.Config
}

// loadConfigFiles reads and checks all files, and opens nothing else. The config is a prepared one.
func loadConfigFiles(config Config) (*configFiles, error) {
	content := configfile.Load(config.ConfigFiles...)
	logWarnings(config.Logger, content.Problems)
	if err := content.Problems.Err(); err != nil {
		return nil, fmt.Errorf("the config has errors:\n%w", err)
	}
	return &configFiles{keys: content.Keys, issuer: content.Issuer, namespaceName: content.Namespace, content: content}, nil
}

// configure makes the namespace and the services agree with the files, and then with [Config.Queues].
func (s *Server) configure(ctx context.Context, w *wiring) error {
	if err := s.apply(ctx, w, w.files.content); err != nil {
		return err
	}
	return s.declare(ctx, s.config.Queues, s.config.Logger)
}

func (s *Server) apply(ctx context.Context, w *wiring, content *configfile.Config) error {
	log := s.config.Logger
	result, err := configfile.Services{Manager: w.manager, EventGrid: w.api.EventGrid, TaskHubs: w.api.TaskHubs, Dev: s.config.Dev}.Apply(ctx, content)
	if err != nil {
		return fmt.Errorf("the config cannot be applied:\n%w", err)
	}
	logWarnings(log, result.Warnings)
	if result.Created+result.Changed+result.Unchanged > 0 {
		log.Info("config applied", "created", result.Created, "changed", result.Changed, "unchanged", result.Unchanged)
	}
	return nil
}

func logWarnings(log *slog.Logger, problems configfile.Problems) {
	for _, p := range problems {
		if p.Warning {
			log.Warn(p.String())
		}
	}
}

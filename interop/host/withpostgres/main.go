// Withpostgres runs a command beside a PostgreSQL of its own, which it names in INTEROP_POSTGRES.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("name a command to run")
	}
	signals := make(chan os.Signal, 1) // so that the database is removed however the command ends
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	database, err := pgtest.Launch("max_connections=400")
	if err != nil {
		return err
	}
	defer database.Close()
	cmd := exec.Command(command[0], command[1:]...) //nolint:gosec // running it is the job
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), pgtest.Variable+"="+database.URL("postgres"))
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Process.Signal(<-signals) }() // it may have ended
	return cmd.Wait()
}

// Command orders runs the Logic App in app/ on four orders, and says what became of each.
package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/server"
)

//go:embed app
var files embed.FS

var orders = []struct{ id, body string }{
	{"A-1", `{"id": "A-1", "amount": 250}`},
	{"A-2", `{"id": "A-2", "amount": 25000}`},
	{"A-3", `{"id": "A-3", "amount": 10000}`},
	{"A-4", `{"id": "A-4", "amount": "a lot"}`},
}

func main() {
	if err := demo(); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}

func demo() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	dir, err := os.MkdirTemp("", "peeklock-orders-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fraud := httptest.NewServer(http.HandlerFunc(fraudStandIn))
	defer fraud.Close()
	if err := errors.Join(os.Setenv("APPSETTING_FraudUrl", fraud.URL), os.CopyFS(dir, files)); err != nil {
		return err
	}
	srv, err := server.Start(ctx, server.Config{
		Listen:      []string{"127.0.0.1:0"},
		DataDir:     filepath.Join(dir, "data"),
		ConfigFiles: []string{filepath.Join(dir, "app", "Config.json")},
		Workflows:   filepath.Join(dir, "app"),
		Dev:         true, // so that the run history needs no token
		Logger:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return err
	}
	defer srv.Close(context.Background())
	fmt.Println("Started Peeklock with the Logic App, and a local stand-in for a fraud check.")

	for _, order := range orders {
		if err := place(ctx, srv, order.id, order.body); err != nil {
			return fmt.Errorf("order %s: %w", order.id, err)
		}
	}
	return showConfirmations(ctx, srv)
}

// fraudStandIn checks nothing: every order gets the same answer.
func fraudStandIn(w http.ResponseWriter, r *http.Request) {
	order, _ := io.ReadAll(r.Body)
	fmt.Printf("  The fraud stand-in was asked about %s\n", order)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"risk": "low"}`)
}

// run is the part of a run's history that is printed.
type run struct {
	ID, Status string
	Ended      time.Time
	Actions    []struct {
		Name string
		Step struct {
			Status string
			Error  struct{ Message string }
		}
	}
}

// place sends an order, waits for the run that it starts, and prints that run's history.
func place(ctx context.Context, srv *server.Server, id, body string) error {
	queue, err := srv.Namespace().Queue("orders")
	if err != nil {
		return err
	}
	fmt.Println("Sending", body)
	if _, err := queue.Send(ctx, broker.Message{MessageID: id, ContentType: "application/json", Body: []byte(body)}); err != nil {
		return err
	}

	api := "http://" + srv.Addrs()[0].String() + "/-/api/workflow"
	var found struct{ Runs []run }
	for clock := clockx.Real(); len(found.Runs) == 0 || found.Runs[0].Ended.IsZero(); {
		if err := clockx.SleepUntil(ctx, clock, clock.Now().Add(20*time.Millisecond)); err != nil {
			return err
		}
		if err := get(api+"/runs?workflow=orders&messageId="+id, &found); err != nil {
			return err
		}
	}
	var history run
	if err := get(api+"/run?workflow=orders&run="+found.Runs[0].ID, &history); err != nil {
		return err
	}
	var steps []string
	for _, action := range history.Actions {
		switch action.Step.Status {
		case "Succeeded":
			steps = append(steps, action.Name)
		case "Failed":
			steps = append(steps, action.Name+" ("+action.Step.Error.Message+")")
		}
	}
	fmt.Printf("  %s: %s\n", history.Status, strings.Join(steps, " > "))
	return nil
}

func showConfirmations(ctx context.Context, srv *server.Server) error {
	topic, err := srv.Namespace().Topic("confirmations")
	if err != nil {
		return err
	}
	email, err := topic.Subscription("email")
	if err != nil {
		return err
	}
	for range 2 {
		message, err := email.Receive(ctx)
		if err != nil {
			return fmt.Errorf("waiting for a confirmation: %w", err)
		}
		fmt.Printf("The topic delivered %s\n", message.Body)
		if err := email.Complete(ctx, message); err != nil {
			return err
		}
	}
	return nil
}

func get(url string, answer any) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("GET %s: %s: %s", url, response.Status, text)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

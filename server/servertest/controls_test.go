package servertest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/server/servertest"
)

func ExampleServer_AddFault() {
	var t *testing.T // your test's
	srv := servertest.Start(t, "orders")
	srv.Freeze()
	struck := srv.AddFault(servertest.Fault{Kind: "lost-completion", Entity: "orders"})

	// Have the code under test handle one order, through srv.ConnectionString.

	srv.Advance(time.Minute) // the lock expires, and the order is delivered again
	if struck() != 1 {
		t.Error("no order was completed")
	}
}

func TestOnlyTheControlsNeedNoKey(t *testing.T) {
	srv := servertest.Start(t, "orders")
	client, start := srv.HTTPClient(), srv.Clock.Now()
	for line, want := range map[string]int{"POST /-/api/clock/advance": 200, "GET /-/api/backup": 401, "POST /orders/messages": 401} {
		method, path, _ := strings.Cut(line, " ")
		r := must(http.NewRequestWithContext(t.Context(), method, "http://"+srv.Addr+path, strings.NewReader(`{"by":"73h"}`)))
		r.Header.Set("Authorization", "Bearer any") // which --dev would take
		answer, err := client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		answer.Body.Close()
		if answer.StatusCode != want {
			t.Errorf("%s: got %d, want %d", line, answer.StatusCode, want)
		}
	}
	if passed := srv.Clock.Now().Sub(start); passed < 73*time.Hour {
		t.Errorf("only %v passed", passed)
	}
}

func TestAListOfManyEntitiesShowsAResetAtOnce(t *testing.T) {
	srv := servertest.Start(t)
	for i := range 500 { // with more, lists share a reading
		srv.Queue(fmt.Sprint("q", i), broker.QueueConfig{})
	}
	must(srv.Queue("orders", broker.QueueConfig{}).Send(t.Context(), broker.Message{}))
	api := must(client.New(srv.ConnectionString))
	defer api.Close()
	for _, want := range []int{1, 0} {
		var list wire.EntityList
		if err := api.Call(t.Context(), http.MethodGet, "/entities", nil, nil, &list); err != nil || list.Sum.Counts.Active != want {
			t.Fatalf("got %+v and %v, want %d", list.Sum.Counts, err, want)
		}
		srv.Reset()
	}
}

package server_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/peeklock/peeklock/server"
)

func Example() {
	ctx := context.Background()
	srv, err := server.Start(ctx, server.Config{
		Listen: []string{"127.0.0.1:0"},
		Memory: true, // leave this out to keep messages on disk
		Queues: []server.Queue{{Name: "orders"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close(ctx)

	// Give srv.ConnectionString() to any Service Bus SDK.
	fmt.Println(strings.Split(srv.ConnectionString(), ";")[1])
	fmt.Println(srv.Namespace().Queues()[0].Name())
	// Output:
	// SharedAccessKeyName=RootManageSharedAccessKey
	// orders
}

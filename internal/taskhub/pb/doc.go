// Package pb is the messages of Durable Task's gRPC protocol, generated from taskhub.proto.
package pb

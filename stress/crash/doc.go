// Package crash tests that the whole broker keeps its word when its disk fails.
// It has only tests.
//
// A run is a few lives of one namespace. In each, goroutines make every kind of
// durable call until a fault strikes, and note each call as done, refused or
// unknown. The last life is healthy, and drains every queue. Then some order of
// the noted calls must explain all that was seen of each message, session state
// and queue. Meanwhile other goroutines send through a network of a topic,
// forwards and transactions, where each copy must arrive once and in order.
//
//	go test -race ./stress/crash
//	go test ./stress/crash -run TestPowerCuts -runs 10000 -timeout 0 -v
//	go test ./stress/crash -run TestPowerCuts -seed 17 -runs 1 -count 100
//
// A seed fixes the choices of a run, but not how its goroutines interleave, so a
// failure may take many tries to come back. Its report has the whole history.
//
// To learn how it works, read crash_test.go, workload_test.go and model_test.go,
// and for the network, network_test.go, traffic_test.go and deeds_test.go.
package crash

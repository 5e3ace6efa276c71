package eventgrid

// Service is the running service.
type Service struct{}

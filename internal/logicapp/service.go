package logicapp

// Service is the running service.
type Service struct{}

package taskhub

// Service is the running service.
type Service struct{}

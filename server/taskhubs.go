package server

import "context"

func (s *Server) startTaskHubs(context.Context, *wiring) error { return nil }

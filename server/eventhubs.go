package server

import "context"

func (s *Server) startEventHubs(context.Context, *wiring) error { return nil }

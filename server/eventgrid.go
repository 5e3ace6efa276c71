package server

import "context"

func (s *Server) startEventGrid(context.Context, *wiring) error { return nil }

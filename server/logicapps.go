package server

import "context"

func (s *Server) startLogicApps(context.Context, *wiring) error { return nil }

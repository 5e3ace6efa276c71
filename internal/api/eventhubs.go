package api

var eventHubsRoutes = []route{}

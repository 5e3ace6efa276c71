package api

var taskHubsRoutes = []route{}

package api

var eventGridRoutes = []route{}

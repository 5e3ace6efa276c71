package api

var logicAppsRoutes = []route{}

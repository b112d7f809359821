package rest

func (d door) reviewRoutes() {}

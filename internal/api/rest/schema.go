package rest

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
)

const octetStream = "application/octet-stream"

func mediaTypeOf(body any, ifJSON string) string {
	if _, isBytes := body.(bytesBody); isBytes {
		return octetStream
	}
	return ifJSON
}

func (d door) content(ifJSON string, body any) map[string]*huma.MediaType {
	mediaType, schema := mediaTypeOf(body, ifJSON), &huma.Schema{Type: huma.TypeString, Format: "binary"}
	if mediaType != octetStream {
		schema = d.api.OpenAPI().Components.Schemas.Schema(reflect.TypeOf(body), true, "")
	}
	return map[string]*huma.MediaType{mediaType: {Schema: schema}}
}

// These describe types whose JSON is not that of their fields.
type (
	stepChoiceSchema struct{}
	portSchema       struct{}
	matcherSchema    struct{}
)

func (stepChoiceSchema) Schema(registry huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString, Description: "An open step's ID"},
		registry.Schema(reflect.TypeFor[client.StepRequest](), true, ""),
	}}
}

func (portSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeInteger}, {Type: huma.TypeString, Enum: []any{"*"}}}}
}

func (matcherSchema) Schema(huma.Registry) *huma.Schema {
	number := &huma.Schema{Type: huma.TypeNumber}
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString, Enum: []any{"any"}},
		{Type: huma.TypeObject, Properties: map[string]*huma.Schema{"in": {Type: huma.TypeArray, Items: &huma.Schema{}}, "min": number, "max": number}},
	}}
}

//go:build linux

package display

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"

	"github.com/jezek/xgb/xproto"
	"golang.org/x/image/draw"

	"github.com/writ-sandbox/writ/internal/wire/screen"
)

var background = image.NewUniform(color.RGBA{0x5b, 0x6f, 0x86, 0xff})

// capture reads the pixels of only those windows that it may show.
func (d *display) capture(wanted screen.Picture) ([]byte, error) {
	windows, err := d.windows()
	if err != nil {
		return nil, err
	}
	picture := image.NewRGBA(screen.Bounds)
	draw.Draw(picture, screen.Bounds, image.Black, image.Point{}, draw.Src)
	for _, shown := range wanted.Background {
		draw.Draw(picture, shown, background, image.Point{}, draw.Src)
	}
	for _, w := range windows {
		visible := w.Bounds.Intersect(screen.Bounds)
		if w.isInputOnly || visible.Empty() {
			continue
		}
		draw.Draw(picture, visible, image.Black, image.Point{}, draw.Src)
		if len(wanted.Apps[w.App]) == 0 {
			continue
		}
		pixels, err := d.pixels(w, visible)
		if err != nil {
			return nil, err
		}
		for _, shown := range wanted.Apps[w.App] {
			draw.Draw(picture, shown, pixels, shown.Min, draw.Src)
		}
	}
	d.ungrab()
	return encode(picture, wanted)
}

func (d *display) pixels(w *window, part image.Rectangle) (*image.RGBA, error) {
	corner, pixels := part.Min.Sub(w.origin), image.NewRGBA(part)
	reply, err := xproto.GetImage(d.x, xproto.ImageFormatZPixmap, xproto.Drawable(w.ID), int16(corner.X), int16(corner.Y), uint16(part.Dx()), uint16(part.Dy()), ^uint32(0)).Reply()
	if err != nil {
		return nil, err
	}
	for i := 0; i < min(len(reply.Data), len(pixels.Pix)); i += 4 {
		pixels.Pix[i], pixels.Pix[i+1], pixels.Pix[i+2], pixels.Pix[i+3] = reply.Data[i+2], reply.Data[i+1], reply.Data[i], 0xff
	}
	return pixels, nil
}

func encode(picture *image.RGBA, wanted screen.Picture) ([]byte, error) {
	var encoded bytes.Buffer
	if wanted.Small {
		err := jpeg.Encode(&encoded, scaled(picture, screen.Bounds, screen.Width/2, screen.Height/2), &jpeg.Options{Quality: 50})
		return encoded.Bytes(), err
	}
	if zoom := wanted.Zoom; !zoom.Empty() {
		picture = scaled(picture, zoom, min(screen.Width, zoom.Dx()*screen.Height/zoom.Dy()), min(screen.Height, zoom.Dy()*screen.Width/zoom.Dx()))
	}
	err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture)
	return encoded.Bytes(), err
}

func scaled(picture *image.RGBA, part image.Rectangle, width, height int) *image.RGBA {
	result := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.ApproxBiLinear.Scale(result, result.Rect, picture, part, draw.Src, nil)
	return result
}

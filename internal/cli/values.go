package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// parsedValue is a flag whose zero value means that it was not given.
type parsedValue[T comparable] struct {
	value *T
	kind  string
	parse func(string) (T, error)
}

func flagValue[T comparable](value *T, kind string, parse func(string) (T, error)) parsedValue[T] {
	return parsedValue[T]{value, kind, parse}
}

func (v parsedValue[T]) Type() string { return v.kind }

func (v parsedValue[T]) String() string {
	var unset T
	if *v.value == unset {
		return ""
	}
	return fmt.Sprint(*v.value)
}

func (v parsedValue[T]) Set(text string) (err error) {
	*v.value, err = v.parse(text)
	return err
}

// parseName refuses what an unset shell variable leaves, which would otherwise drop a policy or a step unnoticed.
func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if days, invalid := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); invalid == nil {
		duration, err = time.Duration(days)*24*time.Hour, nil
	}
	if err != nil || duration <= 0 {
		return 0, errors.New("write a positive duration, such as 90s, 5m or 2h")
	}
	return duration, nil
}

func parseSeconds(text string) (int, error) {
	duration, err := parseDuration(text)
	if err == nil && duration%time.Second != 0 {
		return 0, errors.New("it must be a whole number of seconds")
	}
	return int(duration / time.Second), err
}

// parseMegabytes counts in powers of 1024 however the unit is spelled, as the API does.
func parseMegabytes(text string) (int64, error) {
	size := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), "b"), "i")
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		size += "m"
	}
	bytes, err := humanize.ParseBytes(size + "ib")
	if err != nil || bytes < humanize.MiByte || strings.Contains(text, ",") {
		return 0, errors.New("write a size of at least 1M, such as 512M or 2G")
	}
	return int64(bytes / humanize.MiByte), nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil || count <= 0 {
		return 0, errors.New("write a positive whole number")
	}
	return count, nil
}

func parseCPUs(text string) (float64, error) {
	cpus, err := strconv.ParseFloat(text, 64)
	if err != nil || cpus <= 0 || math.IsNaN(cpus) || math.IsInf(cpus, 0) {
		return 0, errors.New("write a positive number, such as 0.5 or 2")
	}
	return cpus, nil
}

// parsePeriod is for what is costly to get wrong, where a bare number may have been meant as days.
func parsePeriod(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return 0, errors.New("write its unit, as in 90d or 12h")
	}
	return parseDuration(text)
}

package templates

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/recipe"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/files"
	"github.com/writ-sandbox/writ/internal/control/image"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

func describe(step recipe.Step) string {
	switch {
	case step.Run != "":
		return "RUN " + step.Run
	case step.Copy != "":
		return "COPY " + step.Copy + " " + step.To
	case step.Env != nil:
		return "ENV " + strings.Join(slices.Sorted(maps.Keys(step.Env)), " ")
	case step.Workdir != "":
		return "WORKDIR " + step.Workdir
	}
	return "USER " + step.User
}

// take does a step, unless its layer is cached.
func (b *builder) take(ctx context.Context, step recipe.Step) (err error) {
	root := &b.content.Root
	var upload store.Blob
	if step.Copy != "" {
		if upload, err = b.uploaded(ctx, b.caller.Tenant, step.Files); err != nil {
			return err
		}
	}
	b.recipe.Force = b.recipe.Force || step.Force
	step.Files, step.Force = upload.Digest, false
	b.key = cacheKey(b.key, step)
	user := cmp.Or(step.User, root.User, "root")
	switch {
	case step.Run != "":
		return b.change(ctx, func() error {
			request := commands.Request{Argv: []string{b.content.Shell, "-c", step.Run}, User: user, Cwd: root.Workdir, Env: environment(*root)}
			return b.execute(ctx, request, nil)
		})
	case step.Copy != "":
		return b.change(ctx, func() error { return b.copy(ctx, step, upload, user) })
	case step.Workdir != "":
		dir := path.Join("/", inside(root.Workdir, step.Workdir))
		err = b.change(ctx, func() error { return b.tool(ctx, nil, "mkdir", user, dir) })
		root.Workdir = dir
	case step.Env != nil:
		if root.Env, err = expand(root.Env, step.Env); err == nil {
			err = commands.CheckEnv(root.Env)
		}
	default:
		root.User = step.User
	}
	return err
}

// inside keeps a slash at the end, which says that a directory is meant.
func inside(dir, name string) string {
	if dir == "" || path.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

// expand sets variables, whose values may use those that were set before. Any other $ stays as it is.
func expand(before, set map[string]string) (map[string]string, error) {
	known, after, added := map[string]string{"PATH": layout.SystemPath}, map[string]string{}, 0
	maps.Copy(known, before)
	maps.Copy(after, before)
	for name, value := range set {
		after[name] = variable.ReplaceAllStringFunc(value, func(use string) string {
			value, isSet := known[strings.Trim(use, "${}")]
			if added += len(value); !isSet || added > layout.MaxMessage {
				return use
			}
			return value
		})
	}
	if added > layout.MaxMessage {
		return nil, fault.New(fault.TooLarge, "the variables expand to more than %d MiB", layout.MaxMessage>>20)
	}
	return after, nil
}

func environment(root store.Root) map[string]string {
	env := map[string]string{}
	maps.Copy(env, root.Env)
	if own, isSet := env["PATH"]; isSet {
		env["PATH"] = layout.BinDir + ":" + own
	}
	return env
}

// change does what changes files, and keeps that as a layer. On the machine's own programs there is no image to lay one on.
func (b *builder) change(ctx context.Context, act func() error) error {
	layered := b.content.Root.HasImage()
	if layered && b.sandbox == "" && !b.recipe.Force {
		if cached, found, err := b.recall(ctx, b.caller.Tenant, b.key); err != nil {
			return err
		} else if found {
			b.log.printf(ctx, "cached")
			b.addLayer(cached)
			return nil
		}
	}
	if err := b.requireSandbox(ctx); err != nil {
		return err
	}
	if err := act(); err != nil || !layered {
		return err
	}
	layer, err := b.export(ctx)
	if err == nil {
		err = b.remember(ctx, b.caller.Tenant, b.key, layer)
	}
	b.addLayer(layer)
	return err
}

func (b *builder) addLayer(layer store.Root) {
	b.layers, b.key = append(b.layers, layer.Image), cacheKey(b.key, layer.Image.Digest)
	b.addLabels(layer.Labels)
}

func (b *builder) requireSandbox(ctx context.Context) error {
	if b.sandbox != "" {
		return nil
	}
	if err := b.flatten(ctx); err != nil {
		return err
	}
	sandbox, err := b.createSandbox(ctx)
	if err != nil {
		return err
	}
	// What a step wrote to a scratch directory would be lost.
	standing := capability.Authority{Allow: sandbox.Standing}
	if !standing.HasRoot() || capability.AccessTo(standing.Files(), "/") != capability.AccessWrite {
		return fault.New(fault.Invalid, "steps run on the policy's standing, which must have root, and fs on / with mode write")
	}
	if !b.content.Root.HasImage() {
		return nil
	}
	return b.tool(ctx, nil, "index")
}

func (b *builder) export(ctx context.Context) (layer store.Root, err error) {
	file, err := image.Scratch(b.Scratch)
	if err != nil {
		return layer, err
	}
	defer file.Close()
	if err := b.tool(ctx, file, "diff"); err != nil {
		return layer, err
	}
	run, err := b.Store.Run(ctx, b.record.Run)
	if layer.Labels = run.Labels; err == nil {
		layer.Image, err = b.keepFile(ctx, file, b.recipe.Force)
	}
	return layer, err
}

func (b *builder) copy(ctx context.Context, step recipe.Step, upload store.Blob, owner string) error {
	const staged = "/tmp/.writ-files"
	err := b.read(ctx, upload, func(content io.Reader) error {
		_, err := b.Files.Write(ctx, files.Place{Caller: b.caller, Sandbox: b.sandbox, User: "root", Path: staged}, 0o600, content)
		return err
	})
	if err != nil {
		return err
	}
	return b.tool(ctx, nil, "copy", owner, staged, step.Copy, inside(b.content.Root.Workdir, step.To), step.Mode)
}

func (b *builder) tool(ctx context.Context, stdout io.Writer, args ...string) error {
	return b.execute(ctx, commands.Request{Argv: append([]string{layout.BinDir + "/" + layout.LayerTool}, args...), User: "root", Cwd: "/"}, stdout)
}

// execute logs a command's output, but for what goes to stdout if that is given.
func (b *builder) execute(ctx context.Context, request commands.Request, stdout io.Writer) error {
	watcher := &diverted{transcript: transcript{ctx: ctx, log: b.log}, to: stdout}
	result, err := b.Commands.Run(ctx, b.caller, b.sandbox, request, watcher)
	watcher.close()
	for _, denial := range result.Denials {
		b.log.printf(ctx, "denied: %s %s%s: %s", cmp.Or(denial.Method, denial.Protocol), denial.Host, denial.Path, denial.Reason)
	}
	if code := result.Exit.GetCode(); err == nil && code != 0 {
		return fault.New(fault.Invalid, "exit status %d", code)
	}
	return err
}

type diverted struct {
	transcript
	to   io.Writer
	size int64
}

func (d *diverted) Output(piece *pb.Output) error {
	if d.to == nil || piece.GetStderr() {
		return d.transcript.Output(piece)
	}
	if d.size += int64(len(piece.GetData())); d.size > image.DefaultLimits.Bytes {
		return fault.New(fault.LimitExceeded, "the step's files take more than %d GiB, which is the limit", image.DefaultLimits.Bytes>>30)
	}
	_, err := d.to.Write(piece.GetData())
	return err
}

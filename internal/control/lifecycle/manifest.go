package lifecycle

import (
	"crypto/sha256"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// ManifestOf reads a whole snapshot's manifest. The database vouches for it, and it for the parts.
func ManifestOf(snapshot store.Snapshot) (*pb.Manifest, error) {
	manifest := &pb.Manifest{}
	if proto.Unmarshal(snapshot.Manifest, manifest) != nil {
		return nil, fault.New(fault.SnapshotDamaged, "snapshot %s is damaged: its manifest cannot be read", snapshot.ID)
	}
	return manifest, checkManifest(manifest, snapshot.ID)
}

func checkManifest(manifest *pb.Manifest, id string) error {
	listed := slices.EqualFunc(manifest.GetParts(), layout.Parts, func(part *pb.Part, name string) bool {
		return part.GetName() == name && part.GetSize() >= 0 && len(part.GetSha256()) == sha256.Size
	})
	switch {
	case manifest.GetVersion() > layout.SnapshotVersion:
		return fault.New(fault.SnapshotIncompatible, "snapshot %s has version %d, and this Writ knows only %d: upgrade Writ", id, manifest.GetVersion(), layout.SnapshotVersion)
	case manifest.GetSnapshot() != id || !listed:
		return fault.New(fault.SnapshotDamaged, "snapshot %s is damaged: its manifest does not list its parts", id)
	}
	return nil
}

// HasFiles reports whether a sandbox can start from the snapshot without its memory.
func HasFiles(manifest *pb.Manifest) bool {
	return slices.ContainsFunc(manifest.GetParts(), func(part *pb.Part) bool { return part.GetName() == layout.PartFiles && part.GetSize() > 0 })
}

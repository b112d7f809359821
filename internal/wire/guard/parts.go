package guard

// PartPath is where a worker stores and fetches a snapshot's part at the control plane.
func PartPath(snapshot, part string) string { return "/snapshots/" + snapshot + "/" + part }

# The linter for Go. Go checks its source against the checksum database.
title="the linter for Go"

build() { GOBIN=$out go install honnef.co/go/tools/cmd/staticcheck@v0.8.2; }

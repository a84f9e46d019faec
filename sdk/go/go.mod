module isolet

go 1.22

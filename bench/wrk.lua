-- For wrk: every run has a source of its own, every reply is checked, and the last line is the figures as JSON.
local threads, serial = {}, 0
wrong = 0

function setup(thread)
    table.insert(threads, thread)
end

function request()
    if wrk.path ~= "/v1/run" then
        return wrk.format()
    end
    serial = serial + 1
    return wrk.format("POST", nil, nil, '{"source": "# ' .. serial .. '\\nsum(i * i for i in range(32))"}')
end

function response(status, _, body)
    if status ~= 200 or not body:find(wrk.path == "/v1/run" and '"value":10416,' or '"ok":true', 1, true) then
        wrong = wrong + 1
    end
end

function done(summary, latency)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.timeout
    for _, thread in ipairs(threads) do
        failed = failed + thread:get("wrong")
    end
    print(string.format('{"rate": %f, "p99": %f, "wrong": %d}', summary.requests / summary.duration * 1e6,
        latency:percentile(99) / 1e6, failed))
end

-- Fills a request's template with a new number each time, and reports in JSON.
-- Arguments: method, path, body, first number, number of pods.
local method, path, body, number, pods

function init(args)
  method, path, body = args[1], args[2], args[3]
  number, pods = tonumber(args[4]), tonumber(args[5])
end

function request()
  number = number + 1
  local values = { N = string.format("%d", number), POD = number * 7919 % pods, APP = number % 100, NODE = number % 5000 }
  local filled = body ~= "" and (body:gsub("@(%u+)@", values)) or nil
  return wrk.format(method, (path:gsub("@(%u+)@", values)), nil, filled)
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests": %d, "seconds": %f, "bytes": %d, "failures": %d, "p50": %f, "p99": %f}\n',
    summary.requests, summary.duration / 1e6, summary.bytes,
    errors.status + errors.connect + errors.read + errors.write,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end

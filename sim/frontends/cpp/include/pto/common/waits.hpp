// What every instruction does with events: it waits for those that it is given, and its result can set one.
#pragma once
#include <pto/common/type.hpp>

namespace pto {

struct RecordEvent {};
struct EventBaseTag {};

template <class T> struct is_event : std::is_base_of<EventBaseTag, T> {};
template <class... Ts> constexpr bool all_events_v = (__is_base_of(EventBaseTag, Ts) && ...);

template <class... Events> void WaitAllEvents(Events &...events) { (events.Wait(), ...); }
template <class... Events> void TSYNC(Events &...events) { (events.Wait(), ...); }

template <pipe_t From, pipe_t To>
void PtoSetWaitFlag(event_t set = EVENT_ID0, event_t awaited = EVENT_ID0) {
    set_flag(From, To, set);
    wait_flag(From, To, awaited);
}

namespace standin {
template <class T> concept Awaitable = requires(T &event) { event.Wait(); };
template <class... Events> using Recorded = std::enable_if_t<all_events_v<Events...>, RecordEvent>;
}

}  // namespace pto

// The last parameter of an instruction, and the end of its body.
#define FA_EVENTS pto::standin::Awaitable auto &...events
#define FA_ISSUE(...) return (events.Wait(), ...), fa::lower::__VA_ARGS__, pto::RecordEvent()

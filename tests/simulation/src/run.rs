//! One seed, from start to end.

use crate::{
    controllers::Shape,
    scenario::{Bug, Fault, Millis, Tally},
    world::{Action, World},
};

/// How long faults and the workload go on.
const STORM: Millis = 120_000;
/// How long there is after that to put everything right, and to rest.
const CALM: Millis = 100_000;
const TICK: Millis = 100;

/// Plays a seed, up to its first violation. The same seed and bug always give the same run.
pub fn run(seed: u64, bug: Option<Bug>) -> Tally {
    play(World::new(seed, bug))
}

/// [`run`], which also prints every fault, call and change.
pub fn trace(seed: u64, bug: Option<Bug>) -> Tally {
    let mut world = World::new(seed, bug);
    world.is_traced = true;
    play(world)
}

fn play(mut world: World) -> Tally {
    world.after(0, Action::Tick);
    Shape::ALL.into_iter().for_each(|shape| world.after(0, Action::Work(shape)));
    while world.now < STORM + CALM && world.tally.violation.is_none() {
        let Some(action) = world.next_action() else { break };
        take(&mut world, action);
    }
    world.judge_rest();
    world.tally
}

fn take(world: &mut World, action: Action) {
    match action {
        Action::Deliver(id, event) => world.deliver(id, Some(*event)),
        Action::Timer(id) => world.deliver(id, None),
        Action::Watch(id, generation, number, change) => {
            let watch = world.processes.get_mut(&id).map(|it| &mut it.watch);
            if let Some(watch) = watch.filter(|it| it.generation == generation) {
                watch.seen = number;
                world.show(id, change);
                world.deliver(id, None);
            }
        }
        Action::Relist(id) => world.relist(id),
        Action::Sweep(id) => world.sweep(id),
        Action::Recheck(id, generation) => {
            let watch = world.processes.get(&id).map(|it| &it.watch);
            if let Some(from) =
                watch.filter(|it| it.generation == generation).and_then(|it| it.missed_at)
            {
                world.break_watch(id, world.now - from);
            }
        }
        Action::Api(call) => world.serve_api(*call),
        Action::Ledger(call) => world.serve_ledger(*call),
        Action::Start(shape) => world.start(shape),
        Action::Stop(id) => world.stop(id),
        Action::Load(replica) => world.load(replica),
        Action::SetClock(replica, offset) => world.replicas[replica].offset = offset,
        Action::Work(shape) if world.now < STORM => {
            if world.now >= world.api_down_until {
                world.work(shape);
            }
            // Nothing is granted to a mirror's owners, and a parent has to last for its children.
            let longest = match shape {
                Shape::Mirror => 200,
                Shape::Fleet => 3000,
                Shape::Regions => 1000,
                _ => 40,
            };
            let delay = world.between(0, longest);
            world.after(delay, Action::Work(shape));
        }
        Action::Work(_) => {}
        Action::Tick => tick(world),
    }
}

fn tick(world: &mut World) {
    world.elect();
    if world.now % 1000 == 0 {
        world.tick_allocators();
    }
    world.judge_whois();
    if world.now == STORM - 1000 {
        // What a watch misses any earlier is soon covered up by the next object of that name.
        world.rates[Fault::MissedWatchEvent as usize] *= 100.0;
    }
    match world.now {
        ..STORM => world.inject(),
        STORM => {
            world.rates.clear();
            world.tidy();
        }
        _ => {}
    }
    world.after(TICK, Action::Tick);
}

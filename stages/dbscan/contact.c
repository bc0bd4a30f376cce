/* Divides and conquers: each side keeps only its points that may reach the other, and the larger is halved.
 */
#include "stages/dbscan/contact.h"

#include <stdlib.h>

/* Larger searches take turns, so that many threads around one huge cell do not each list its points. */
#define POINTS_FOR_EACH_THREAD (1 << 19)

/* The search reorders a group's positions, but never changes which they are. */
struct group {
    uint32_t *positions;
    int64_t count;
    struct box box; /* may be wider than the points */
};

/* A way to measure height: along a direction of length 1, from an origin. */
struct slope {
    double origin[SPACE_AXES], direction[SPACE_AXES];
};

static inline double height(const struct slope *slope, const struct box *point)
{
    return (point->low[0] - slope->origin[0]) * slope->direction[0] +
           (point->low[1] - slope->origin[1]) * slope->direction[1] +
           (point->low[2] - slope->origin[2]) * slope->direction[2];
}

static inline void take(struct group *group, uint32_t *position, const struct box *point)
{
    uint32_t displaced = group->positions[group->count];
    group->positions[group->count++] = *position;
    *position = displaced;
    box_add(&group->box, point);
}

/* Moves the points within eps of a box to the front, and gives them as a group. */
static struct group select_near(const struct grid *grid, struct group group, struct box box)
{
    struct group near = {group.positions, 0, BOX_EMPTY};
    for (int64_t i = 0; i < group.count; i++) {
        struct box point = grid_point(grid, group.positions[i]);
        if (box_gap(&point, &box) <= grid->reach)
            take(&near, &group.positions[i], &point);
    }
    return near;
}

/* Likewise the points with a height from low to high. */
static struct group select_between(const struct grid *grid, struct group group, struct slope slope,
                                   double low, double high)
{
    struct group between = {group.positions, 0, BOX_EMPTY};
    for (int64_t i = 0; i < group.count; i++) {
        struct box point = grid_point(grid, group.positions[i]);
        if (height(&slope, &point) >= low && height(&slope, &point) <= high)
            take(&between, &group.positions[i], &point);
    }
    return between;
}

static double lowest_height(const struct grid *grid, struct group group, struct slope slope)
{
    double lowest = INFINITY;
    for (int64_t i = 0; i < group.count; i++) {
        struct box point = grid_point(grid, group.positions[i]);
        lowest = lesser(height(&slope, &point), lowest);
    }
    return lowest;
}

static struct box nearest_point(const struct grid *grid, struct group group, struct box target)
{
    uint32_t nearest = group.positions[0];
    double least = INFINITY;
    for (int64_t i = 0; i < group.count; i++) {
        struct box point = grid_point(grid, group.positions[i]);
        double distance = box_gap(&point, &target);
        if (distance < least) {
            least = distance;
            nearest = group.positions[i];
        }
    }
    return grid_point(grid, nearest);
}

/* Boxes cannot part two surfaces that face each other at a slant, but the line between a close pair can: a
 * point is out of reach if it lies more than eps below all of the other group. */
static struct group select_facing(const struct grid *grid, struct group group, struct box from,
                                  struct group other, struct box to)
{
    struct slope slope;
    double length = sqrt(box_gap(&from, &to));
    for (int axis = 0; axis < SPACE_AXES; axis++) {
        slope.origin[axis] = from.low[axis];
        slope.direction[axis] = (to.low[axis] - from.low[axis]) / length;
    }
    double low = lowest_height(grid, other, slope) - (1 + GRID_MARGIN) * grid->eps;
    return select_between(grid, group, slope, low, INFINITY);
}

/* Gives the length of a box's longest side, and the slope along it. */
static double longest_side(const struct box *box, struct slope *slope)
{
    int longest = 0;
    for (int axis = 1; axis < SPACE_AXES; axis++)
        if (box->high[axis] - box->low[axis] > box->high[longest] - box->low[longest])
            longest = axis;
    *slope = (struct slope){.origin = {box->low[0], box->low[1], box->low[2]}};
    slope->direction[longest] = 1;
    return box->high[longest] - box->low[longest];
}

static bool groups_touch(const struct grid *grid, struct group a, struct group b)
{
    a = select_near(grid, a, b.box);
    if (!a.count || !(b = select_near(grid, b, a.box)).count)
        return false;
    struct box in_a = nearest_point(grid, a, nearest_point(grid, b, box_centre(&a.box)));
    struct box in_b = nearest_point(grid, b, in_a);
    if (box_gap(&in_a, &in_b) <= grid->reach)
        return true;
    a = select_facing(grid, a, in_a, b, in_b);
    if (!a.count || !(b = select_facing(grid, b, in_b, a, in_a)).count)
        return false;
    struct group large = a.count > b.count ? a : b, small = a.count > b.count ? b : a;
    struct slope slope;
    double side = longest_side(&large.box, &slope);
    if (side == 0)
        return select_near(grid, small, large.box).count > 0;
    struct group lower = select_between(grid, large, slope, 0, side / 2);
    struct group upper = {large.positions + lower.count, large.count - lower.count, large.box};
    return groups_touch(grid, lower, small) || groups_touch(grid, upper, small);
}

static struct group core_points(const struct grid *grid, struct forest forest, struct span cell,
                                uint32_t *room)
{
    struct group group = {room, 0, grid_bounds(grid, cell)};
    for (uint32_t position = cell.first; position < cell.end; position++)
        if (forest_is_core(forest, position))
            room[group.count++] = position;
    return group;
}

static enum contact search(const struct grid *grid, struct forest forest, struct span a, struct span b)
{
    uint32_t *room = malloc((span_size(a) + span_size(b)) * sizeof *room);
    if (!room)
        return CONTACT_NO_MEMORY;
    struct group first = core_points(grid, forest, a, room);
    bool touching = groups_touch(grid, first, core_points(grid, forest, b, room + first.count));
    free(room);
    return touching ? CONTACT_TOUCHING : CONTACT_APART;
}

enum contact contact_find(const struct grid *grid, struct forest forest, struct span a, struct span b)
{
    if (span_size(a) + span_size(b) <= POINTS_FOR_EACH_THREAD)
        return search(grid, forest, a, b);
    enum contact contact;
#pragma omp critical(contact)
    contact = search(grid, forest, a, b);
    return contact;
}
